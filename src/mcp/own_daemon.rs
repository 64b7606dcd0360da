//! A list of servers that is copied from another host often has Outlast itself in it.

use outlast_client::Home;
use rmcp::ErrorData;

use super::Request;

/// In an MCP server's environment: the directory of the daemon that started it.
pub(crate) const SERVER_OF: &str = "OUTLAST_SERVER_OF";

/// Refuses to offer a daemon its own tools, which would then multiply without end. The client's name
/// counts too, since a server can be an agent that has Outlast's tools for itself.
pub(super) fn refuse(request: &Request, home: &Home) -> Result<(), ErrorData> {
    let is_own = std::env::var_os(SERVER_OF).is_some_and(|directory| directory == home.directory);
    if is_own && request.client_info().is_some_and(|client| client.name == "outlast") {
        let why = "this entry starts Outlast itself, whose tools are there already. Remove it";
        return Err(ErrorData::invalid_request(why, None));
    }
    Ok(())
}
