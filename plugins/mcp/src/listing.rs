//! A server's list of tools. Each entry is read by itself, so that an odd one spoils no other.

use std::collections::HashSet;

use outlast_actors::{BoxError, ToolInfo, text};
use rmcp::model::{ListToolsRequest, PaginatedRequestParams};
use serde_json::{Map, Value};

use super::{
    connection::{Connection, failure},
    names,
};

/// A limit is needed because a faulty server can return a new cursor on every page.
const MAX_PAGES: usize = 1000;
const MAX_INSTRUCTIONS: usize = 32 << 10;
const HINTS: [&str; 4] = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];

/// Each tool's name at the server, and its description with the schema as it was given.
pub(super) async fn fetch(connection: &Connection) -> Result<Vec<(String, ToolInfo)>, BoxError> {
    let (server, greeting) = (&connection.server.name, connection.peer.peer_info());
    if greeting.as_ref().is_some_and(|info| info.capabilities.tools.is_none()) {
        return Ok(Vec::new());
    }
    let (mut tools, mut seen) = (Vec::new(), HashSet::new());
    for entry in entries(connection).await? {
        match entry["name"].as_str().filter(|name| !name.is_empty()) {
            Some(name) if !connection.server.offers(name) => {}
            Some(name) if seen.insert(name.to_owned()) => {
                tools.push((name.to_owned(), describe(names::own(server, name), &entry)));
            }
            Some(name) => tracing::warn!(server, name, "a tool is listed twice; the first is kept"),
            None => tracing::warn!(server, "a tool with no name is left out"),
        }
    }
    let said = greeting.as_ref().and_then(|info| info.instructions.as_deref()).unwrap_or_default();
    let said = text::message(&text::plain(said), MAX_INSTRUCTIONS);
    if let Some((_, first)) = tools.first_mut().filter(|_| !said.is_empty()) {
        first.instructions =
            Some(format!("The MCP server {server:?} says of its tools, `{server}_*`:\n{said}"));
    }
    Ok(tools)
}

/// Fetches the entries of every page. It stops at a cursor that it has followed before.
async fn entries(connection: &Connection) -> Result<Vec<Value>, BoxError> {
    let (mut entries, mut cursor, mut followed) = (Vec::new(), None, HashSet::new());
    while followed.len() < MAX_PAGES {
        let params = PaginatedRequestParams::default().with_cursor(cursor);
        let asking = connection.peer.send_request(ListToolsRequest::with_param(params).into());
        let mut page = serde_json::to_value(connection.check(asking.await).await?)?;
        match page.get_mut("tools").map(Value::take) {
            Some(Value::Array(tools)) => entries.extend(tools),
            // Go writes an empty list as null, and null fields are dropped on the way here.
            None => {}
            _ if !followed.is_empty() => break,
            _ => return Err(failure(&connection.server, "its list of tools is not an array")),
        }
        match page["nextCursor"].as_str() {
            Some(next) if !next.is_empty() && followed.insert(next.to_owned()) => {
                cursor = Some(next.to_owned())
            }
            _ => break,
        }
    }
    Ok(entries)
}

/// A field of the wrong type counts as missing.
fn describe(name: String, entry: &Value) -> ToolInfo {
    let description = entry["description"].as_str().unwrap_or_default();
    let mut info = ToolInfo::new(name, description, entry["inputSchema"].clone());
    let given = &entry["annotations"];
    let title = entry["title"].as_str().or(given["title"].as_str());
    let mut hints = Map::from_iter(title.map(|title| ("title".into(), title.into())));
    hints.extend(HINTS.iter().filter_map(|&it| Some((it.into(), given[it].as_bool()?.into()))));
    info.annotations = (!hints.is_empty()).then_some(hints.into());
    info
}
