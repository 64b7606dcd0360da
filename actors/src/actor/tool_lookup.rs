//! Finding the tool that a call names, while plugins come and go.

use std::sync::Arc;

use super::WatchRegistry;
use crate::{
    Caller, Demand, Error,
    extend::{Promise, Published},
    link::Link,
};

/// The tool of this name. One that is missing during a rebuild is waited for, and one that is
/// promised is asked for.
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
            // A shutdown withdraws every tool. The caller must hear the cause, and try the next runtime.
            if link.closing.is_cancelled() {
                return Err(Error::ShutDown);
            }
            if let Some(published) = registry.find(name) {
                return Ok(published.clone());
            }
            let promises = registry.promises.values().filter(|it| name.starts_with(&it.prefix));
            let name = outlast_protocol::text::one_line(name, 200);
            // A generation that closed while it was asked may have a successor.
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
            promise.demand(link, Demand { caller: caller.clone(), is_urgent: true }).await;
        asked = Some((promise, outcome));
    }
}
