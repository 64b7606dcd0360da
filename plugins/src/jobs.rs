//! The `jobs` tool: a model's view of its session's jobs and its descendants'.

mod output;
mod restart;

use std::{collections::BTreeMap, fmt::Write as _, time::Duration};

use outlast_actors::{
    BoxError, Context, Error, FnTool, Job, JobHandle, JobQuery, Plugin, Policy, Scope, ToolResult,
    text,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::unset;

const NAME: &str = "jobs";
const DESCRIPTION: &str = "\
Shows and controls your background jobs. You do not need it to learn how a job ends: that comes \
as a notice by itself, so never call it in a loop.

- list: your unfinished jobs and unseen endings.
- output: a job's latest output. `grep` searches its whole log and result, and `offset` pages.
- wait: blocks until a job ends, and returns its result in place of the notice. Use it only when you \
can do nothing else without that result.
- send: types a line, or presses keys, in a job that was started with `stdin` or `pty`.
- restart: stops a shell job, and starts it again as it was.
- cancel: stops a job and its processes.";

const LISTED: usize = 100;
const DEFAULT_WAIT: Duration = Duration::from_secs(600);

/// The plugin of the `jobs` tool. It cannot answer a question: only a person can.
#[derive(Debug, Clone, Copy, Default)]
pub struct Jobs;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    action: Action,
    /// The job's id or name.
    #[serde(default, deserialize_with = "unset::if_empty", alias = "job", alias = "job_id")]
    id: Option<String>,
    /// For `list`: include older jobs.
    #[serde(default)]
    all: bool,
    /// For `output`: only this many last lines, or with `offset` this many from there.
    #[serde(default, deserialize_with = "unset::if_empty")]
    lines: Option<usize>,
    /// For `output`: only lines that match this regular expression.
    #[serde(default, deserialize_with = "unset::if_empty")]
    grep: Option<String>,
    /// For `output`: skip this many lines from the start.
    offset: Option<u64>,
    /// For `wait`: give up after this long. The default is "10m".
    #[serde(default, deserialize_with = "unset::duration")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// For `send`: the line. A newline is added, unless there are `keys`.
    text: Option<String>,
    /// For `send`: keys to press, such as "q", "up" or "ctrl-c".
    #[serde(default)]
    keys: Vec<String>,
    /// For `send`: close the job's input afterwards.
    #[serde(default)]
    eof: bool,
    /// For `restart`: the variables that the job was given.
    env: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Output,
    Wait,
    Send,
    Cancel,
    Restart,
}

impl Plugin for Jobs {
    async fn start(&self, scope: Scope) -> Result<(), BoxError> {
        // A wait in the background would only be a second notice of the same ending.
        let policy = Policy::default()
            .timeout(Duration::ZERO)
            .idle_timeout(Duration::ZERO)
            .allow_background(false);
        Ok(scope.add_tool(FnTool::new(NAME, DESCRIPTION, run).declare(policy))?)
    }
}

async fn run(input: Input, cx: Context) -> Result<ToolResult, BoxError> {
    let job =
        async || find(&cx, input.id.as_deref().ok_or("this action needs the job's `id`")?).await;
    match input.action {
        Action::List => list(&cx, input.all).await,
        Action::Output => match (input.grep.clone(), input.offset) {
            (None, None) => output::latest(&job().await?, input.lines).await,
            (grep, offset) => output::search(&job().await?, grep, offset, input.lines).await,
        },
        Action::Wait => wait(&cx, &job().await?, input.timeout.unwrap_or(DEFAULT_WAIT)).await,
        Action::Send => send(&job().await?, input.text.clone(), &input.keys, input.eof).await,
        Action::Restart => {
            restart::restart(&cx, &job().await?, input.env.clone().unwrap_or_default()).await
        }
        Action::Cancel => cancel(&cx, &job().await?).await,
    }
}

/// Finds a job by id or name. The job of an unrelated session is reported as not found.
async fn find(cx: &Context, reference: &str) -> Result<JobHandle, BoxError> {
    let session = cx.session();
    let job = session.runtime().job_handle(session.resolve(reference).await?).await?;
    let owner = job.job().session;
    if !session.names().await?.iter().any(|name| owner.is_within(name)) {
        return Err(Error::UnknownJob(reference.into()).into());
    }
    Ok(job)
}

async fn list(cx: &Context, all: bool) -> Result<ToolResult, BoxError> {
    let session = cx.session();
    let query = JobQuery::session(session.id().clone()).with_descendants();
    let query = if all { query.with_history() } else { query };
    let mut jobs = Vec::new();
    let mut after = None;
    // This tool's own calls are left out, and can fill whole pages.
    loop {
        let page = session.runtime().jobs(query.clone().limit(LISTED + 2).after(after)).await?;
        jobs.extend(page.jobs.into_iter().filter(|job| job.tool != NAME));
        after = page.next;
        if after.is_none() || jobs.len() > LISTED {
            break;
        }
    }
    let has_older = jobs.len() > LISTED;
    jobs.truncate(LISTED);

    let mut lines: Vec<_> = jobs.iter().map(describe).collect();
    if has_older {
        lines.push("[Older jobs are not shown.]".into());
    }
    let mut result = ToolResult::structured(json!({"jobs": jobs}));
    result.text = if lines.is_empty() { "There are no jobs.".into() } else { lines.join("\n") };
    Ok(result)
}

fn describe(job: &Job) -> String {
    let name = job.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let mut line = format!("{}{name} {} `{}` {}.", job.id, job.tool, job.title, job.summary());
    line += &progress(job);
    if let Some(path) = &job.log_path {
        let _ = write!(line, " Log: {}", path.display());
    }
    if let Some(child) = &job.child_session {
        let _ = write!(line, " Child session: {child}");
    }
    line
}

/// A sentence on how far an unfinished job has come, after a space. It is empty if the job has not said.
fn progress(job: &Job) -> String {
    let words = job.progress.as_ref().map(|progress| text::one_line(&progress.to_string(), 240));
    let words = words.filter(|words| !words.is_empty());
    words.map(|words| format!(" Progress: `{words}`.")).unwrap_or_default()
}

async fn wait(cx: &Context, job: &JobHandle, limit: Duration) -> Result<ToolResult, BoxError> {
    let limit = if limit.is_zero() { Duration::MAX } else { limit };
    // This tool never moves to the background, so it must give up before its caller does.
    let limit = limit.min(cx.time_to_answer().unwrap_or(Duration::MAX));
    let Ok(ended) = tokio::time::timeout(limit, cx.session().wait(job.id())).await else {
        let job = job.job();
        return Ok(ToolResult::text(format!(
            "{} {}.{} Its notice will come when it ends.",
            job.id,
            job.summary(),
            progress(&job)
        )));
    };
    let (mut report, receipt) = ended?;
    cx.relay(receipt);
    report.append_structured();
    let text = report.text();
    let mut result = report.result.unwrap_or_default();
    result.text = text;
    Ok(result)
}

async fn send(
    job: &JobHandle,
    text: Option<String>,
    keys: &[String],
    eof: bool,
) -> Result<ToolResult, BoxError> {
    if text.is_none() && keys.is_empty() && !eof {
        return Err("`send` needs `text`, `keys` or `eof`".into());
    }
    let needs_newline = |text: &str| keys.is_empty() && !text.ends_with('\n');
    let text = text.map(|text| if needs_newline(&text) { text + "\n" } else { text });
    job.send_with_keys(text.unwrap_or_default(), keys, eof).await?;
    Ok(ToolResult::text(format!("Sent to {}.", job.id())))
}

async fn cancel(cx: &Context, job: &JobHandle) -> Result<ToolResult, BoxError> {
    let had_ended = job.job().state.is_final();
    let (cancelled, receipt) = cx.session().cancel(job.id()).await?;
    cx.relay(receipt);
    let mut result = ToolResult::structured(json!({"id": job.id(), "cancelled": cancelled}));
    result.text = match (cancelled, had_ended) {
        (true, true) => format!("What {} left running is stopped.", job.id()),
        (true, false) => format!("{} {}.", job.id(), job.job().summary()),
        (false, _) => {
            format!("There was nothing to stop: {} had ended as {}.", job.id(), job.job().state)
        }
    };
    Ok(result)
}
