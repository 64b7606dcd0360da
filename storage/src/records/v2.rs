//! The records of format 2: the [`Fields`] of each, and their conversions.
//!
//! **Never rename a field, or change its type or meaning.** To store something new, add a field whose
//! default is right for the records that lack it.

use std::time::Duration;

use outlast_protocol::{
    Clocks, Durable, Job, JobId, Key, Leftover, Marker, Notice, NoticeId, SessionId, Stop,
    Timestamp, WaitsFor,
    internal::{ClocksInternals as _, JobInternals as _, NoticeInternals as _},
    lifecycle::Detached,
};

use super::{
    StoredKey,
    codes::{CAUSES, KINDS, MODES, STATES, code, variant},
    fields::Fields,
    parse,
};
use crate::{Directory, Finished};

/// What a marker and a finished job have in common. `job.background` is not stored, since it only
/// shows whether `detached` is set.
fn common(job: &Job, order: u64, detached: Option<Detached>, by_task: bool) -> Fields {
    let job = job.clone();
    let leftovers = job.leftovers.into_iter().map(|left| (left.pid, left.command));
    Fields::default()
        .with("id", String::from(job.id))
        .with("session", String::from(job.session))
        .with("tool", job.tool)
        .with("title", job.title)
        .with("name", job.name)
        .with("command", job.command)
        .with("cwd", job.cwd.map(|cwd| cwd.to_string_lossy().into_owned()))
        .with("call_id", job.call_id)
        .with("state", code(&STATES, job.state))
        .with("exit_code", job.exit_code)
        .with("signal", job.signal)
        .with("error", job.error)
        .with("stop_confirmed", job.stop_confirmed)
        .with("never_ran", job.never_ran)
        .with("stopped_by", job.stopped_by.map(String::from))
        .with("started_at", job.started_at.as_micros())
        .with("ended_at", job.ended_at.map(Timestamp::as_micros))
        .with("has_log", job.log_path.is_some())
        .with("parent", job.parent.map(String::from))
        .with("child_session", job.child_session.map(String::from))
        .with("ready", job.ready)
        .with("leftovers", leftovers.collect::<Vec<_>>())
        .with("queue", job.queue)
        .with("after", ids(&job.after))
        .with("remote", job.remote)
        .with("order", order)
        .with("detached", code(&MODES, detached))
        .with("by_task", by_task)
}

fn ids(jobs: &[JobId]) -> Vec<String> {
    jobs.iter().map(JobId::to_string).collect()
}

fn read_ids(ids: Vec<String>) -> Result<Vec<JobId>, String> {
    ids.into_iter().map(parse).collect()
}

fn read_common(fields: &Fields, directory: &Directory) -> Result<Marker, String> {
    let text = |name| fields.get::<Option<String>>(name);
    let started_at = Timestamp::from_micros(fields.get("started_at")?);
    let detached = variant(&MODES, fields.get("detached")?)?;
    let leftovers: Vec<(u32, String)> = fields.get("leftovers")?;
    let (id, session) = (parse(fields.get("id")?)?, parse(fields.get("session")?)?);
    let mut job = Job::new(id, session, fields.get("tool")?, started_at);
    job.title = fields.get("title")?;
    job.name = text("name")?;
    job.command = text("command")?;
    job.cwd = text("cwd")?.map(Into::into);
    job.call_id = text("call_id")?;
    job.state = variant(&STATES, fields.get("state")?)?;
    job.background = detached.is_some();
    job.exit_code = fields.get("exit_code")?;
    job.signal = fields.get("signal")?;
    job.error = text("error")?;
    job.stop_confirmed = fields.get("stop_confirmed")?;
    job.never_ran = fields.get("never_ran")?;
    job.stopped_by = text("stopped_by")?.map(parse).transpose()?;
    job.ended_at = fields.get::<Option<u64>>("ended_at")?.map(Timestamp::from_micros);
    job.log_path = fields.get::<bool>("has_log")?.then(|| directory.log(id));
    job.parent = text("parent")?.map(parse).transpose()?;
    job.child_session = text("child_session")?.map(parse).transpose()?;
    job.ready = fields.get("ready")?;
    job.leftovers = leftovers.into_iter().map(|(pid, name)| Leftover::new(pid, name)).collect();
    job.queue = text("queue")?;
    job.remote = text("remote")?;
    job.after = read_ids(fields.get("after")?)?;
    let (order, by_task) = (fields.get("order")?, fields.get("by_task")?);
    Ok(Marker { order, detached, by_task, ..job.at(started_at).into() })
}

pub(crate) fn marker(marker: &Marker) -> Vec<u8> {
    let millis = |period: Option<Duration>| {
        period.map(|period| u64::try_from(period.as_millis()).unwrap_or(u64::MAX))
    };
    let (key, work) = (marker.key.clone(), marker.durable.as_ref());
    // A wait on another machine is found out again from there.
    let held_for = marker.job.waits_for.as_ref().filter(|_| marker.is_held());
    common(&marker.job, marker.order, marker.detached, marker.by_task)
        .with("key", key.map(|key| (key.name, key.fingerprint, key.is_chosen)))
        .with("durable", work.map(|work| (work.kind(), work.version(), work.payload())))
        .with("stop_cause", marker.stop.as_ref().map(|stop| code(&CAUSES, stop.cause)))
        .with("time_left_ms", millis(marker.clocks.timeout))
        .with("idle_timeout_ms", millis(marker.clocks.idle_timeout))
        .with("background_after_ms", millis(marker.clocks.background_after))
        .with("foreground_only", marker.foreground_only)
        .with("awaits_permission", marker.awaits_permission)
        .with("was_suspended", marker.was_suspended)
        .with("waits_for_jobs", held_for.map(|it| ids(&it.jobs)))
        .with("why_cancelled", marker.why_cancelled.as_deref())
        .with("launcher", marker.launcher.map(String::from))
        .into_bytes()
}

pub(super) fn read_marker(fields: &Fields, directory: &Directory) -> Result<Marker, String> {
    let mut common = read_common(fields, directory)?;
    if let Some(jobs) = fields.get("waits_for_jobs")? {
        let mut waits_for = WaitsFor::default();
        (waits_for.jobs, waits_for.queue) = (read_ids(jobs)?, common.job.queue.clone());
        common.job.waits_for = Some(waits_for.into());
    }
    let period = |name| fields.get::<Option<u64>>(name).map(|ms| ms.map(Duration::from_millis));
    let key: Option<(String, [u8; 16], bool)> = fields.get("key")?;
    let work: Option<(String, u32, Vec<u8>)> = fields.get("durable")?;
    let cause = fields.get::<Option<u8>>("stop_cause")?.map(|cause| variant(&CAUSES, cause));
    Ok(Marker {
        key: key.map(|(name, fingerprint, is_chosen)| Key { name, fingerprint, is_chosen }),
        durable: work.map(|(kind, version, payload)| Durable::new(kind, version, payload)),
        stop: cause.transpose()?.map(|cause| Stop { cause, by: common.job.stopped_by.clone() }),
        clocks: Clocks::of([
            period("time_left_ms")?,
            period("idle_timeout_ms")?,
            period("background_after_ms")?,
        ]),
        foreground_only: fields.get("foreground_only")?,
        awaits_permission: fields.get("awaits_permission")?,
        was_suspended: fields.get("was_suspended")?,
        why_cancelled: fields.get("why_cancelled")?,
        launcher: fields.get::<Option<String>>("launcher")?.map(parse).transpose()?,
        ..common
    })
}

pub(crate) fn finished(finished: &Finished) -> Vec<u8> {
    common(&finished.job, finished.order, finished.detached, finished.by_task)
        .with("key", finished.key.as_deref())
        .with("kind", finished.kind.as_deref())
        .with("result_bytes", finished.result_bytes)
        .with("is_result_pruned", finished.is_result_pruned)
        .into_bytes()
}

pub(super) fn read_finished(fields: &Fields, directory: &Directory) -> Result<Finished, String> {
    let Marker { job, order, detached, by_task, .. } = read_common(fields, directory)?;
    Ok(Finished {
        job,
        order,
        key: fields.get("key")?,
        kind: fields.get("kind")?,
        detached,
        by_task,
        result_bytes: fields.get("result_bytes")?,
        is_result_pruned: fields.get("is_result_pruned")?,
    })
}

/// Its id and session are in its key.
pub(crate) fn notice(notice: &Notice) -> Vec<u8> {
    Fields::default()
        .with("call_id", notice.call_id.as_deref())
        .with("kind", code(&KINDS, notice.kind))
        .with("state", code(&STATES, notice.state))
        .with("exit_code", notice.exit_code)
        .with("wake", notice.wake)
        .with("by_task", notice.by_task)
        .with("text", notice.text.as_str())
        .into_bytes()
}

pub(super) fn read_notice(
    fields: &Fields,
    id: NoticeId,
    session: SessionId,
) -> Result<Notice, String> {
    let kind = variant(&KINDS, fields.get("kind")?)?;
    let state = variant(&STATES, fields.get("state")?)?;
    let mut notice = Notice::new(id, session, kind, state, fields.get("text")?);
    notice.call_id = fields.get("call_id")?;
    notice.exit_code = fields.get("exit_code")?;
    notice.wake = fields.get("wake")?;
    notice.by_task = fields.get("by_task")?;
    Ok(notice)
}

pub(crate) fn key(key: &StoredKey) -> Vec<u8> {
    Fields::default()
        .with("job", String::from(key.job))
        .with("fingerprint", key.fingerprint)
        .with("is_chosen", key.is_chosen)
        .with("pruned", key.pruned.as_ref().map(|(at, summary)| (at.as_micros(), summary)))
        .into_bytes()
}

pub(super) fn read_key(fields: &Fields) -> Result<StoredKey, String> {
    let pruned: Option<(u64, String)> = fields.get("pruned")?;
    Ok(StoredKey {
        job: parse(fields.get("job")?)?,
        fingerprint: fields.get("fingerprint")?,
        is_chosen: fields.get("is_chosen")?,
        pruned: pruned.map(|(at, summary)| (Timestamp::from_micros(at), summary)),
    })
}
