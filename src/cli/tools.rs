//! `outlast tools`.

use anstyle::Style;
use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::wire::ToolInfo;
use serde_json::Value;

use super::{
    Exit, Output, remark, status,
    table::{Cell, layout, terminal_width},
};

#[derive(Args)]
pub(super) struct Tools {}

impl Tools {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        out.print(&client.tools()?, |tools| describe(tools))?;
        client.status()?.troubles.iter().map(status::describe).for_each(remark);
        Ok(Exit::OK)
    }
}

fn describe(tools: &[ToolInfo]) -> String {
    let head = ["NAME", "DESCRIPTION", "INPUT"].map(|text| Cell::new(text, Style::new().bold()));
    let row = |tool: &ToolInfo| {
        let summary = tool.description.split_inclusive(". ").next().unwrap_or_default().trim_end();
        [&tool.name, summary, &fields(&tool.input_schema)].map(|text| Cell::new(text, Style::new()))
    };
    let rows: Vec<_> = [head].into_iter().chain(tools.iter().map(row)).map(Vec::from).collect();
    layout(&rows, terminal_width())
}

/// The names of a schema's fields: the required ones, then the others, each with a `?`.
fn fields(schema: &Value) -> String {
    let required: Vec<_> =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let all = schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
    let optional =
        all.filter(|name| !required.contains(&name.as_str())).map(|name| format!("{name}?"));
    required.iter().map(ToString::to_string).chain(optional).collect::<Vec<_>>().join(" ")
}
