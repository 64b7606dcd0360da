//! Launching a shell job again, from the options that it left in its directory.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs, io,
    path::Path,
    time::Duration,
};

use outlast_actors::{
    Call, Caller, Clocks, Error, Job, OsText, Runtime, SessionId, units::parse_duration,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::unset;

const FILE: &str = "options.json";

/// A job's input to the `shell` tool, without the values of its variables.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedOptions {
    input: Map<String, Value>,
    /// The names of the variables that the job did not simply inherit from its caller.
    variables: Vec<String>,
    /// The exact directory that the job ran in. The job's record holds only a lossy UTF-8 form.
    #[serde(default)]
    directory: Option<OsText>,
}

impl SavedOptions {
    pub(super) fn new(input: &Value, caller: &Caller) -> Option<Self> {
        let mut input = input.as_object()?.clone();
        let env = input.remove("env").unwrap_or_default();
        let is_remote = input.get("on").is_some_and(|on| !unset::is_empty(on));
        let is_inherited = |name: &str, value: &Value| {
            let pair = (OsString::from(name).into(), OsText::deserialize(value).ok()?);
            Some(caller.env.as_ref()?.contains(&pair))
        };
        let own = env.as_object().into_iter().flatten();
        let own = own.filter(|(name, value)| is_remote || is_inherited(name, value) != Some(true));
        Some(Self {
            input,
            variables: own.map(|(name, _)| name.clone()).collect(),
            directory: None,
        })
    }

    pub(super) fn within(self, directory: &OsStr) -> Self {
        Self { directory: Some(directory.to_owned().into()), ..self }
    }

    /// The clocks are added here, since a call can set them outside its input.
    pub(super) fn save(mut self, directory: &Path, clocks: Clocks) -> io::Result<()> {
        for (name, clock) in [("timeout", clocks.timeout), ("idle_timeout", clocks.idle_timeout)] {
            let period = clock.unwrap_or_default().as_millis();
            self.input.insert(name.into(), format!("{period}ms").into());
        }
        fs::write(directory.join(FILE), serde_json::to_vec(&self)?)
    }

    pub(super) fn read(directory: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(directory.join(FILE))?)?)
    }

    /// The job's `log_path` would not lead here, since a job that ended while it waited has no log.
    fn of(runtime: &Runtime, job: &Job) -> Option<Self> {
        Self::read(&runtime.job_directory(job.id)).ok()
    }

    pub(super) fn grace(&self) -> Option<Duration> {
        parse_duration(self.input.get("grace")?.as_str()?).ok()
    }
}

/// Builds a background call that stops `job` and runs its command again, with the same directory,
/// name and options. The stop is credited to the session `by`. Set the call's caller, and make the
/// call in the session of `job`.
///
/// It is an ordinary call of the `shell` tool, so the usual permission rules apply. The values of
/// variables are never stored, so `env` must supply each variable that the job was given.
pub fn restart(
    runtime: &Runtime,
    job: &Job,
    by: SessionId,
    env: BTreeMap<String, OsText>,
) -> Result<Call, Error> {
    let refuse = |why: &str| Error::Conflict(format!("cannot restart {}: {why}", job.id));
    if job.command.is_none() {
        return Err(refuse("it is no shell job"));
    }
    let Some(SavedOptions { mut input, mut variables, directory }) = SavedOptions::of(runtime, job)
    else {
        return Err(refuse(
            "its options are not known. It was pruned, was never launched, or is of an older version",
        ));
    };
    variables.retain(|name| !env.contains_key(name));
    if !variables.is_empty() {
        return Err(refuse(&format!(
            "no variable's value is stored, so give {} again, with --env or `env`. Nothing was stopped",
            variables.join(", ")
        )));
    }
    // If the jobs in `after` have already succeeded for the old job, the new one does not wait for
    // them.
    if !job.never_ran && job.waits_for.as_ref().is_none_or(|it| it.reason.is_some()) {
        input.remove("after");
    }
    let directory = directory.map_or_else(|| json!(job.cwd), |exact| json!(exact));
    input.extend(
        [("workdir", directory), ("name", json!(job.name)), ("env", json!(env))]
            .map(|(field, value)| (field.to_owned(), value)),
    );
    Ok(Call::new("shell", input.into()).background().replacing(job.id, by))
}

/// Whether a shell job was given a ready pattern or a ready port.
pub fn can_become_ready(runtime: &Runtime, job: &Job) -> bool {
    let has = |options: &SavedOptions, field| {
        options.input.get(field).is_some_and(|it| !unset::is_empty(it))
    };
    SavedOptions::of(runtime, job)
        .is_some_and(|it| has(&it, "ready_pattern") || has(&it, "ready_port"))
}
