//! Keeping a daemon from using Outlast as one of its own MCP servers. A list of servers that is
//! copied from an agent's config often includes Outlast.

use outlast_client::Home;
use rmcp::ErrorData;

use super::Request;

/// In an MCP server's environment: the directory of the daemon that started it.
pub(crate) const SERVER_OF: &str = "OUTLAST_SERVER_OF";

/// Refuses to list a daemon's tools to that same daemon, where they would multiply without end. The
/// client's name is checked too, because one of the daemon's servers may be an agent that rightly
/// uses Outlast's tools.
pub(super) fn refuse(request: &Request, home: &Home) -> Result<(), ErrorData> {
    let is_own = std::env::var_os(SERVER_OF).is_some_and(|directory| directory == home.directory);
    if is_own && request.client_info().is_some_and(|client| client.name == "outlast") {
        let why = "this entry starts Outlast itself, whose tools are there already. Remove it";
        return Err(ErrorData::invalid_request(why, None));
    }
    Ok(())
}
