//! `outlast call`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::{units::parse_duration, wire::CallRequest};
use serde_json::Value;

use super::{
    Exit, Output,
    foreground::{self, Showing},
    keyboard::Typing,
};

#[derive(Args)]
pub(super) struct Call {
    /// One of the names that `outlast tools` prints
    tool: String,
    /// The tool's input [default: {}]
    #[arg(value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    input: Option<Value>,
    /// Start the job in the background, and print its id
    #[arg(long)]
    background: bool,
    /// Move the job to the background after this long
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    background_after: Option<Duration>,
    /// Stop the job after this long, such as 30s or 2h
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Stop the job after this long without output or progress
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    idle_timeout: Option<Duration>,
    /// A name to use in place of the job's id. It can be reused once the job ends
    #[arg(long)]
    name: Option<String>,
    /// Run only once: repeating this key in the session gives the same job
    #[arg(long, value_name = "K")]
    pub(super) key: Option<String>,
}

impl Call {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let call = CallRequest {
            tool: self.tool,
            input: self.input,
            background: self.background.then_some(true),
            key: self.key,
            name: self.name,
            timeout: self.timeout,
            idle_timeout: self.idle_timeout,
            background_after: self.background_after,
            caller: Some(outlast_plugins::shell::current_caller()),
            ..CallRequest::default()
        };
        if !self.background {
            return foreground::run(client, call, Typing::Nothing, Showing::Result, out);
        }
        out.print(&client.call(call)?.job, |job| job.id.to_string())?;
        Ok(Exit::OK)
    }
}
