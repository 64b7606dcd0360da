//! Finding the tool that a call names, while plugins come and go.

use std::sync::Arc;

use super::WatchRegistry;
use crate::{
    Caller, Error, ToolDemand,
    extend::{Promise, Published},
    link::Link,
};

/// Finds the tool of this name. If it is missing while the plugins are being rebuilt, this waits
/// for the rebuild. If a plugin has promised tools with such a name, this asks that plugin for
/// them.
pub(super) async fn find_tool(
    link: &Link,
    name: &str,
    caller: &Arc<Caller>,
) -> Result<Published, Error> {
    let mut registry = link.plugins.send(WatchRegistry).await?;
    let mut asked: Option<(Promise, Result<(), String>)> = None;
    loop {
        let promise = {
            let settled = registry.wait_for(|it| it.rebuilds == 0 || it.find(name).is_some());
            let registry = settled.await.map_err(|_| Error::ShutDown)?;
            // A shutdown withdraws every tool. The caller must hear that the runtime has shut down,
            // and not that the tool is unknown, so that it can try the next runtime.
            if link.closing.is_cancelled() {
                return Err(Error::ShutDown);
            }
            if let Some(published) = registry.find(name) {
                return Ok(published.clone());
            }
            let promises = registry.promises.values().filter(|it| name.starts_with(&it.prefix));
            let name = outlast_protocol::text::one_line(name, 200);
            // If the generation closed while it was being asked, its answer does not count, and its
            // successor is asked.
            let answered = asked.filter(|(promise, _)| !promise.is_withdrawn());
            match (answered, promises.max_by_key(|promise| promise.prefix.len())) {
                (None, Some(promise)) => promise.clone(),
                (Some((_, Err(cause))), _) => {
                    return Err(Error::Conflict(format!("{name:?} cannot be called: {cause}")));
                }
                _ => {
                    let active = registry.tools.keys().cloned().collect();
                    return Err(Error::UnknownTool { name, active });
                }
            }
        };
        let outcome =
            promise.demand(link, ToolDemand { caller: caller.clone(), is_urgent: true }).await;
        asked = Some((promise, outcome));
    }
}
