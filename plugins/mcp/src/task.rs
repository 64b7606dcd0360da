//! Calls that a server turned into tasks: following them, and finding them again after a restart.

use std::{collections::HashSet, path::Path, time::Duration};

use outlast_actors::{
    BoxError, Context, Durable, Ending, Job, Recoverer, Recovery, Spec, StopCause, Work,
};
use rmcp::{
    ServiceError,
    model::{CancelTaskParams, GetTaskParams, TaskPayload, TaskStatus, UpdateTaskParams},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{
    McpServer,
    connection::{CANCEL_TIMEOUT, Connection, failure},
    fault::Kind,
    result,
    upkeep::{Backoff, PATIENCE},
};

const KIND: &str = "mcp-task";
const VERSION: u32 = 1;
/// The pause between two looks, unless the server names one.
pub(super) const POLL: Duration = Duration::from_millis(500);
const SHORTEST_POLL: Duration = Duration::from_millis(50);
/// How long a remote server may be out of reach before its task is given up.
const OUTAGE: Duration = Duration::from_secs(300);

/// What a marker holds of a task.
#[derive(Serialize, Deserialize)]
struct Whereabouts {
    server: String,
    url: String,
    task: String,
}

/// Follows the tasks of HTTP servers again after a restart.
#[derive(Debug, Clone)]
pub struct McpTasks(Vec<McpServer>);

impl McpTasks {
    /// A recoverer for the tasks of `servers`, which supply the headers that no marker holds.
    pub fn new(servers: impl IntoIterator<Item = McpServer>) -> Self {
        Self(servers.into_iter().collect())
    }
}

impl Recoverer for McpTasks {
    fn kind(&self) -> &str {
        KIND
    }

    fn recover(&self, job: &Job, durable: &Durable, _: &Path) -> Result<Recovery, BoxError> {
        if durable.version() != VERSION {
            return Err(format!("its marker has the unknown version {}", durable.version()).into());
        }
        let Whereabouts { server, url, task } = serde_json::from_slice(durable.payload())?;
        let is_same =
            |known: &&McpServer| known.name == server && known.address().as_ref() == Some(&url);
        let server = (self.0.iter().find(is_same).cloned())
            .ok_or_else(|| format!("no MCP server named {server:?} is configured at {url}"))?;
        Ok(Recovery::Resume(Work::new(Spec::new(&job.tool).graceful(), async move |cx| {
            // A stop that was recorded before the restart should still reach the server.
            let given_up = async {
                let cause = cx.stop_requested().await;
                sleep(CANCEL_TIMEOUT).await;
                cause
            };
            let connection = tokio::select! {
                connection = reconnect(&server) => connection?,
                cause = given_up => return Ok(Ending::abandoned(cause)),
            };
            follow(&connection, &task, &cx).await
        })))
    }
}

async fn reconnect(server: &McpServer) -> Result<Connection, BoxError> {
    let (since, mut backoff) = (Instant::now(), Backoff::default());
    loop {
        let opened = timeout(PATIENCE, Connection::open(server)).await;
        match opened.unwrap_or_else(|_| Err(failure(server, "it did not answer"))) {
            Err(_) if since.elapsed() < OUTAGE => backoff.pause().await,
            opened => return opened,
        }
    }
}

/// Follows a new task. One on a remote server outlasts us, so it is recorded first.
pub(super) async fn adopt(
    connection: &Connection,
    task: &str,
    cx: &Context,
) -> Result<Ending, BoxError> {
    if let Some(url) = connection.server.address() {
        let whereabouts =
            Whereabouts { server: connection.server.name.clone(), url, task: task.into() };
        let durable = Durable::new(KIND, VERSION, serde_json::to_vec(&whereabouts)?);
        if let Err(error) = cx.checkpoint(durable).await {
            tracing::warn!(%error, "an MCP task will not be found after a restart");
        }
    }
    follow(connection, task, cx).await
}

async fn follow(connection: &Connection, task: &str, cx: &Context) -> Result<Ending, BoxError> {
    let cause: StopCause = tokio::select! {
        ending = poll(connection, task, cx) => return ending,
        cause = cx.stop_requested() => cause,
    };
    let cancel = async {
        connection.peer.cancel_task(CancelTaskParams::new(task)).await?;
        connection.peer.get_task(GetTaskParams::new(task)).await
    };
    let seen = timeout(CANCEL_TIMEOUT, cancel).await;
    let is_gone = matches!(seen, Ok(Ok(seen)) if seen.task.status() == TaskStatus::Cancelled);
    Ok(if is_gone { Ending::stopped(cause) } else { Ending::abandoned(cause) })
}

async fn poll(connection: &Connection, id: &str, cx: &Context) -> Result<Ending, BoxError> {
    let (peer, server) = (&connection.peer, &connection.server);
    let (mut last_change, mut answered) = (None, HashSet::new());
    loop {
        let seen = persist(connection, || peer.get_task(GetTaskParams::new(id))).await?.task;
        // Only a change is progress: a task that hangs must still meet its idle timeout.
        let change = Some((seen.task.last_updated_at, seen.task.status_message.clone()));
        if change != last_change {
            last_change = change;
            cx.progress(seen.task.status_message.as_deref().unwrap_or("working"));
        }
        match seen.payload {
            TaskPayload::Completed { result } => return result::ending(server, result.into()),
            TaskPayload::Failed { error } => {
                let message = error.get("message").and_then(Value::as_str);
                return Err(failure(server, message.unwrap_or("it gave no reason")));
            }
            TaskPayload::Cancelled => return Err(failure(server, "it cancelled the task")),
            TaskPayload::InputRequired { mut input_requests } => {
                // A request can still be listed for a while after its answer was taken.
                input_requests.retain(|key, _| answered.insert(key.clone()));
                if !input_requests.is_empty() {
                    let answers = connection.client.answer_all(cx, input_requests).await?;
                    let update = || peer.update_task(UpdateTaskParams::new(id, answers.clone()));
                    persist(connection, update).await?;
                }
            }
            _ => {}
        }
        let pause = seen.task.poll_interval_ms.map_or(POLL, Duration::from_millis);
        sleep(pause.clamp(SHORTEST_POLL, PATIENCE)).await;
    }
}

/// Repeats a request while a remote server is out of reach.
async fn persist<T, F>(connection: &Connection, request: impl Fn() -> F) -> Result<T, BoxError>
where
    F: Future<Output = Result<T, ServiceError>>,
{
    let (since, mut backoff) = (Instant::now(), Backoff::default());
    let is_remote = connection.server.address().is_some();
    let may_pass = |error: &_| matches!(Kind::of(error), Some(Kind::Outage | Kind::Busy));
    loop {
        match request().await {
            Err(error) if is_remote && may_pass(&error) && since.elapsed() < OUTAGE => {}
            outcome => return connection.check(outcome).await,
        }
        backoff.pause().await;
    }
}
