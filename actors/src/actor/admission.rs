//! From a call to a job: its key, its tool, its permission and its clocks. Nothing runs here.

use std::time::Duration;

use actix::{Context, Handler, ResponseFuture};
use outlast_protocol::{
    Job, JobId, Key, Marker, SessionId, depth,
    internal::{JobIdInternals as _, JobInternals as _, PolicyInternals as _},
    lifecycle::{Attendance, Detached, Plan},
    meaning, text,
};
use outlast_storage::CrashPoint;
use serde_json::Value;

use super::{
    job::Prepared,
    mail::{Event, Select},
    permission_text,
    rejoin::rejoin,
    supervisor::{Admit, JobSupervisor},
    tool_lookup::find_tool,
};
use crate::{
    BoxError, Call, Error, JobHandle, Origin, Permission, PermissionRequest, Runtime, Session,
    Spec, Tool, Work,
    call::{Options, Target, check_label},
    extend::{Hook, Published},
    link::{self, Link},
    messages::Start,
    threads::guarded,
};

/// How long a tool may take to prepare a call, and the hook to judge it.
const PREPARE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_NESTING: usize = 16;
const MAX_AWAITED: usize = 256;
/// A job's command is copied into every list and event, so it is cut to this length.
const MAX_COMMAND_BYTES: usize = 128 << 10;

impl Handler<Start> for JobSupervisor {
    type Result = ResponseFuture<Result<JobHandle, Error>>;

    fn handle(&mut self, start: Start, _: &mut Context<Self>) -> Self::Result {
        let (link, options) = (self.link.clone(), &start.call.options);
        let answer_by = options.detach_within.map(|limit| link.steady().saturating_add(limit));
        let caller = Attendance { is_remote: options.detach_on_drop, answer_by };
        let key_lock = options.key.clone().map(|key| self.key_lock(start.session.clone(), key));
        Box::pin(async move {
            check(&start.call)?;
            let _turn =
                futures::future::OptionFuture::from(key_lock.map(|it| it.lock_owned())).await;
            let launched = launch(&link, start, caller).await;
            CrashPoint::BeforeLaunchReply.reach();
            launched
        })
    }
}

fn check(Call { target, options }: &Call) -> Result<(), Error> {
    check_label("key", options.key.as_deref(), 512)?;
    check_label("call id", options.call_id.as_deref(), 512)?;
    let input = match target {
        Target::Tool { input, .. } => Some(input),
        Target::Work(work) => work.spec.input.as_ref(),
    };
    input.map_or(Ok(()), |input| depth::check("the input", input).map_err(Error::Invalid))
}

async fn launch(link: &Link, start: Start, caller: Attendance) -> Result<JobHandle, Error> {
    let Start { session, call: Call { target, options }, awaited } = start;
    let key = options.key.clone().map(|name| Key {
        name,
        fingerprint: target.fingerprint(),
        is_chosen: !options.is_retry_key,
    });
    if let Some(key) = key.as_ref().filter(|_| !options.is_new_key)
        && let Some(job) =
            rejoin(link, &session, key, (!options.background).then_some(caller)).await?
    {
        return job.launched().await;
    }

    let replaces = options.replaces.as_ref().map(|&(job, _)| job);
    let origin = Origin {
        session,
        caller: options.caller.as_ref().unwrap_or(&link.no_caller).clone(),
        replaces,
    };
    let (mut work, input) = prepare(link, target, &origin).await?;
    let job = new_job(link, &mut work.spec, &options, origin.session)?;
    let mut marker = Marker { key, ..first_marker(link, &work.spec, &options, job)? };
    let after = find_awaited(link, &marker.job.session, &work.spec.after).await?;
    check_label("queue's name", work.spec.queue.as_deref(), 128)?;
    marker.hold(work.spec.queue.take(), after.iter().map(JobHandle::id).collect());
    let permission = authorise(link, &marker.job, &work.spec, input).await?;
    marker.awaits_permission = permission.is_some();
    // The command is shortened only after the permission hook has seen all of it.
    marker.job.command = marker.job.command.map(|it| text::shorten(&it, MAX_COMMAND_BYTES));

    let plan = Plan { marker, governance: work.spec.governance, caller };
    if let Some(parent) = options.parent {
        tell_ancestors(link, parent, plan.needs_marker()).await?;
    }
    if awaited.is_some_and(|awaited| awaited.strong_count() == 0) {
        return Err(Error::Conflict("the call was dropped before it started".into()));
    }
    let work = options.replaces.into_iter().fold(work, |work, (job, by)| work.replacing(job, by));
    let prepared =
        Prepared { work, caller: origin.caller, permission, answer_by: caller.answer_by };
    link.supervisor
        .send(Admit {
            plan,
            prepared: Box::new(prepared),
            elapsed: options.elapsed,
            after,
            replaces,
        })
        .await??
        .launched()
        .await
}

/// The work, and the input that the permission hook is shown.
async fn prepare(link: &Link, target: Target, origin: &Origin) -> Result<(Work, Value), Error> {
    let (name, input) = match target {
        Target::Work(mut work) => {
            let input = work.spec.input.take().unwrap_or_default();
            return Ok((*work, input));
        }
        Target::Tool { name, input } => (name, input),
    };
    let Published { tool, mut names, .. } = find_tool(link, &name, &origin.caller).await?;
    let (mut work, input) = match tool.prepare_at_once(&input, origin) {
        Some(work) => (work, input),
        None => {
            let origin = origin.clone();
            let preparing = async move { prepare_as_meant(&*tool, input, &origin) };
            let refuse =
                |cause: String| Error::Invalid(format!("{name}: {}", text::message(&cause, 4096)));
            guarded(&link.executors.tools, PREPARE_TIMEOUT, preparing).await.map_err(refuse)?
        }
    };
    work.spec.tool = names.remove(0);
    work.spec.aliases = names;
    Ok((work, input))
}

/// Asks the tool to prepare the call. If the tool refuses the input, corrects obvious slips such as
/// `"80"` for a number, and asks once more. Gives the work and the input that the tool took.
fn prepare_as_meant(
    tool: &dyn Tool,
    input: Value,
    origin: &Origin,
) -> Result<(Work, Value), BoxError> {
    let refusal = match tool.prepare(input.clone(), origin) {
        Ok(work) => return Ok((work, input)),
        Err(refusal) => refusal,
    };
    let meant = meaning::as_meant(&input, &tool.info().input_schema).ok_or(refusal)?;
    Ok((tool.prepare(meant.clone(), origin)?, meant))
}

fn new_job(
    link: &Link,
    spec: &mut Spec,
    options: &Options,
    session: SessionId,
) -> Result<Job, Error> {
    let mut job = Job::new(
        JobId::from_random(link::random()?),
        session,
        text::one_line(&spec.tool, 200),
        link::now(),
    );
    job.title =
        text::one_line(spec.title.as_ref().or(spec.command.as_ref()).unwrap_or(&spec.tool), 200);
    job.name = options.name.clone().or(spec.name.take());
    check_label("job name", job.name.as_deref(), 128)?;
    job.command = spec.command.take();
    job.cwd = spec.cwd.take();
    job.remote = spec.remote.take();
    job.call_id = options.call_id.clone();
    job.log_path = spec.writes_own_log.then(|| link.store.directory().log(job.id));
    job.parent = options.parent;
    job.child_session = spec.child_session.take();
    Ok(job)
}

/// The job's first marker: its clocks, and whether it starts in the background.
fn first_marker(link: &Link, spec: &Spec, options: &Options, job: Job) -> Result<Marker, Error> {
    let asked = options.policy.or(spec.policy);
    let configured = link.policies.lock().for_tool(&spec.tool, &spec.aliases, spec.declared);
    // A call can bar itself from the background, but cannot lift its tool's bar.
    let policy = asked
        .or(configured)
        .or(options.fallback)
        .allow_background(asked.allows_background() && configured.allows_background());
    let background = options.background || spec.background;
    if background && job.parent.is_some() {
        return Err(Error::Invalid(
            "a nested call cannot go to the background on its own; move the whole job there".into(),
        ));
    }
    if background && !policy.allows_background() {
        return Err(Error::Invalid(format!(
            "the tool {:?} is barred from the background",
            job.tool
        )));
    }
    let mut clocks = policy.clocks();
    for clock in [&mut clocks.timeout, &mut clocks.background_after].into_iter().flatten() {
        // The time that has elapsed is taken off, but a millisecond is left, because zero would
        // turn the clock off.
        *clock = clock.saturating_sub(options.elapsed).max(Duration::from_millis(1).min(*clock));
    }
    Ok(Marker {
        durable: spec.durable.clone(),
        detached: background.then_some(Detached::Deliberately),
        clocks,
        foreground_only: !policy.allows_background(),
        by_task: options.by_task,
        launcher: spec.launcher,
        ..job.into()
    })
}

/// Resolves the names and ids of the jobs that a call is to run after.
async fn find_awaited(
    link: &Link,
    session: &SessionId,
    references: &[String],
) -> Result<Vec<JobHandle>, Error> {
    if references.len() > MAX_AWAITED {
        return Err(Error::Limit(format!("a job can run after {MAX_AWAITED} others at most")));
    }
    let mut jobs: Vec<JobHandle> = Vec::new();
    for reference in references {
        let session = Session::new(Runtime::borrowed(link.clone()), session.clone());
        let id = session.resolve(reference).await?;
        if jobs.iter().all(|job| job.id() != id) {
            jobs.push(session.runtime().job_handle(id).await?);
        }
    }
    Ok(jobs)
}

/// Asks the permission hook. If the hook leaves the decision to a person, gives the question to put
/// to them.
async fn authorise(
    link: &Link,
    job: &Job,
    spec: &Spec,
    input: Value,
) -> Result<Option<String>, Error> {
    let Some(hook) = &link.settings.hook else { return Ok(None) };
    // `job.tool` was cut to one short line. If that changed it, the hook gets the exact name as an
    // alias, so that a rule about that name still applies.
    let exact = Some(&spec.tool).filter(|&name| *name != job.tool);
    let aliases = spec.aliases.iter().chain(exact).cloned().collect();
    let request = PermissionRequest { job: job.clone(), input, aliases };
    let verdict = match hook {
        Hook::Rules(rules) => Ok(rules(&request)),
        Hook::Code(hook) => {
            let (hook, request) = (hook.clone(), request.clone());
            let judging = async move { Ok(hook(request).await) };
            guarded(&link.executors.tools, PREPARE_TIMEOUT, judging).await
        }
    };
    match verdict {
        Ok(Permission::Allow) => Ok(None),
        Ok(Permission::Ask) => Ok(Some(permission_text::of(job, &request.input))),
        Ok(Permission::Deny) => Err(Error::Denied(format!("the tool {:?} may not run", job.tool))),
        Err(cause) => Err(Error::Denied(format!("the permission hook {cause}"))),
    }
}

/// Tells the parent and its own ancestors that they have a nested call. If that call has a marker,
/// they must store theirs first, so that a restart can find the job that it belonged to.
async fn tell_ancestors(link: &Link, parent: JobId, needs_marker: bool) -> Result<(), Error> {
    let ancestors = link.select(Select::Nesting(parent)).await?;
    if ancestors.len() >= MAX_NESTING {
        return Err(Error::Limit(format!("calls may be nested {MAX_NESTING} deep, and no deeper")));
    }
    for ancestor in ancestors.iter().rev() {
        ancestor.request(|reply| Event::Adopt { needs_marker, reply }).await?;
    }
    Ok(())
}
