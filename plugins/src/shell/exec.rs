//! A program to run, checked before anything starts.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    time::Duration,
};

use outlast_actors::{Caller, Error, GRACE, LogWriter, Policy, Spec, Work};
use outlast_system::{JOB_VARIABLE, processes};

use super::{
    Keeper, Shell,
    environment::Environment,
    follow::Follower,
    ground, launch,
    recover::Payload,
    restart::SavedOptions,
    survey::Survey,
    wire::{Process, StdinMode},
};
use crate::watcher;

/// The longest argument or `NAME=VALUE` that Linux passes to a program.
const MAX_WORD: usize = (128 << 10) - 1;
const MAX_GRACE: Duration = Duration::from_hours(1);
const NO_TIME: &str = "it cannot be prepared at once";

/// A program with its arguments, directory and environment. [`Shell::exec`] makes work of it.
#[derive(Clone, Default)]
#[must_use]
pub struct Exec {
    pub(super) argv: Vec<OsString>,
    /// The script that the job is shown as. Without one, it is shown as its arguments.
    pub(super) script: Option<String>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) env: Vec<(OsString, OsString)>,
    env_clear: bool,
    pub(super) stdin: StdinMode,
    pub(super) max_log: Option<u64>,
    pub(super) ready_pattern: Option<String>,
    pub(super) ready_port: Option<u16>,
    pub(super) watch: Option<String>,
    pub(super) kill_leftovers: bool,
    pub(super) grace: Option<Duration>,
    pub(super) queue: Option<String>,
    pub(super) after: Vec<String>,
    pub(super) on: Option<String>,
    pub(super) fetch: Vec<String>,
    /// How to launch it again, if it came from the tool.
    pub(super) options: Option<SavedOptions>,
    /// Whether this job replaces another, which may hold the ready port until this one starts.
    pub(super) is_successor: bool,
    /// Whether to give up on making work of it, if that would take I/O or time.
    pub(super) is_hurried: bool,
}

impl std::fmt::Debug for Exec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Exec").field("argv", &self.argv).finish_non_exhaustive()
    }
}

impl Exec {
    /// Runs `program`, found on the job's own `PATH`, with no shell in between.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self::default().arg(program)
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl Into<OsString>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.argv.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets the directory. A relative one starts from the caller's, and `~` is the caller's home.
    pub fn cwd(self, directory: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(directory.into()), ..self }
    }

    /// Sets a variable, even one that is withheld or that Outlast sets.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Inherits no variable.
    pub fn env_clear(self) -> Self {
        Self { env_clear: true, ..self }
    }

    /// Keeps stdin open, for `JobHandle::send`.
    pub fn stdin(self) -> Self {
        Self { stdin: StdinMode::Pipe, ..self }
    }

    /// Runs it on a terminal of 120 columns and 40 rows, which takes input too.
    pub fn pty(self) -> Self {
        Self { stdin: StdinMode::Terminal, ..self }
    }

    /// Caps its log.
    pub fn max_log(self, bytes: u64) -> Self {
        Self { max_log: Some(bytes), ..self }
    }

    /// Posts one `ready` notice when a line of output matches this regular expression.
    pub fn ready_pattern(self, pattern: impl Into<String>) -> Self {
        Self { ready_pattern: Some(pattern.into()), ..self }
    }

    /// Posts one `ready` notice when this port on localhost takes a connection.
    pub fn ready_port(self, port: u16) -> Self {
        Self { ready_port: Some(port), ..self }
    }

    /// Posts `matched` notices, at a falling rate, for lines that match this regular expression.
    pub fn watch(self, pattern: impl Into<String>) -> Self {
        Self { watch: Some(pattern.into()), ..self }
    }

    /// Stops what the program leaves running when it exits.
    pub fn kill_leftovers(self) -> Self {
        Self { kill_leftovers: true, ..self }
    }

    /// Sets the time between TERM and KILL when it is stopped. The default is 3 seconds.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    /// Makes it wait for a place in this [queue](Spec::queue).
    pub fn queue(self, name: impl Into<String>) -> Self {
        Self { queue: Some(name.into()), ..self }
    }

    /// Runs it only [after](Spec::after) this job has succeeded.
    pub fn after(mut self, job: impl Into<String>) -> Self {
        self.after.push(job.into());
        self
    }

    /// Runs it on one of the shell's [remotes](Shell::remotes). Only the variables that are set here
    /// go with it.
    pub fn on(self, remote: impl Into<String>) -> Self {
        Self { on: Some(remote.into()), ..self }
    }

    /// Brings this file or folder back from the remote when the job ends, beside its log.
    pub fn fetch(mut self, path: impl Into<String>) -> Self {
        self.fetch.push(path.into());
        self
    }

    fn check(&self) -> Result<(), String> {
        if self.argv.first().is_none_or(|program| program.is_empty()) {
            return Err("there is no program to run".into());
        }
        let mut words =
            self.argv.iter().chain(self.env.iter().flat_map(|(name, value)| [name, value]));
        if words.any(|word| word.as_encoded_bytes().contains(&0)) {
            return Err("a command or a variable cannot hold a NUL byte".into());
        }
        let variables = self.env.iter().map(|(name, value)| name.len() + 1 + value.len());
        let mut lengths = self.argv.iter().map(|word| word.len()).chain(variables);
        if let Some(length) = lengths.find(|&length| length > MAX_WORD) {
            return Err(format!(
                "a script, argument or variable of {length} bytes is over the limit of {MAX_WORD}; put it in a file"
            ));
        }
        if let Some((name, _)) = self
            .env
            .iter()
            .find(|(name, _)| name.is_empty() || name.as_encoded_bytes().contains(&b'='))
        {
            return Err(format!("{name:?} is not a name for an environment variable"));
        }
        for (what, pattern) in [("ready", &self.ready_pattern), ("watch", &self.watch)] {
            watcher::compile(pattern.as_deref())
                .map_err(|cause| format!("the {what} pattern is not valid: {cause}"))?;
        }
        if self.on.is_none() && !self.fetch.is_empty() {
            return Err("`fetch` brings files back from a remote, so it needs `on`".into());
        }
        if self.grace > Some(MAX_GRACE) {
            return Err("the grace can be one hour at most".into());
        }
        match self.ready_port {
            Some(0) => Err("the ready port cannot be 0".into()),
            _ => Ok(()),
        }
    }

    fn directory(
        &self,
        caller: &Caller,
        env: &Environment,
        keeper: &Keeper,
    ) -> Result<PathBuf, String> {
        let base = caller.cwd.as_deref().unwrap_or(Path::new("."));
        let cwd = self.cwd.as_deref().unwrap_or(Path::new(""));
        let wanted = match (cwd.strip_prefix("~"), env.home()) {
            (Ok(rest), Some(home)) => base.join(home).join(rest),
            _ if self.cwd.is_none() => base.into(),
            _ => base.join(cwd),
        };
        match keeper.is_lent() && wanted.is_relative() {
            true => Err("the caller's directory is gone; name one to run in".into()),
            false => Ok(wanted),
        }
    }

    pub(super) fn command_line(&self) -> String {
        self.script.clone().unwrap_or_else(|| {
            shell_words::join(self.argv.iter().map(|word| word.to_string_lossy()))
        })
    }
}

impl Shell {
    /// Work that runs a program under a keeper, for `Session::call`. It needs no active plugin, and
    /// inherits from this process.
    pub fn exec(&self, exec: Exec) -> Result<Work, Error> {
        self.work(exec, Spec::new("shell"), &Caller::default()).map_err(Error::Invalid)
    }

    pub(super) fn work(&self, exec: Exec, spec: Spec, caller: &Caller) -> Result<Work, String> {
        if exec.is_hurried
            && [&exec.on, &exec.ready_pattern, &exec.watch].iter().any(|it| it.is_some())
        {
            return Err(NO_TIME.into());
        }
        exec.check()?;
        let max_log = exec.max_log.unwrap_or(self.max_log);
        if max_log < LogWriter::MIN_CAP {
            return Err("the cap on a log must be at least 1KiB".into());
        }
        let (keeper, limits) = ground::choose(caller, &self.keeper)?;
        let mut env = Environment::inherited(caller, &self.withheld, exec.stdin);
        let starts_later = exec.is_successor || exec.queue.is_some() || !exec.after.is_empty();
        let launcher =
            env.variables.get(OsStr::new(JOB_VARIABLE)).and_then(|id| id.to_str()?.parse().ok());
        let spec = spec.declare(Policy::default().timeout(Duration::ZERO)).max_jobs(self.max_jobs);
        let spec = exec.queue.iter().fold(spec, Spec::queue);
        let spec = exec.after.iter().fold(spec, Spec::after);
        let spec = launcher.into_iter().fold(spec, Spec::launched_by);
        if exec.on.is_some() {
            return self.remote_work(exec, spec, caller, max_log);
        }
        let survey = Survey {
            directory: exec.directory(caller, &env, keeper)?.into_os_string().into(),
            pwd: env.variables.get(OsStr::new("PWD")).cloned().map(Into::into),
            ready_port: exec.ready_port.filter(|_| !starts_later),
        };
        // A caller that lends a nursery has just read its directory from the system, so the path is
        // real and needs no lookup.
        let is_known = keeper.is_lent() && exec.cwd.is_none() && caller.cwd.is_some();
        let found = match survey.plain_findings().filter(|_| is_known) {
            Some(findings) => findings,
            None if exec.is_hurried => return Err(NO_TIME.into()),
            None => keeper.survey(survey)?,
        };
        let cwd = OsString::from(found.directory);
        // The caller's `PWD` may go through a symbolic link. It is kept if it leads to the same
        // directory.
        if !found.is_pwd_right {
            env.set("PWD".into(), cwd.clone());
        }

        let takes_input = exec.stdin != StdinMode::Empty;
        let spec = Follower::spec(spec, takes_input, exec.grace.unwrap_or(GRACE))
            .command(exec.command_line(), cwd.to_string_lossy().into_owned())
            .durable(Payload::durable(takes_input, exec.grace));

        if exec.env_clear {
            env = Environment::default();
        }
        exec.env.into_iter().for_each(|(name, value)| env.set(name, value));
        let options = exec.options.map(|options| options.within(&cwd));
        let mut arguments = exec.argv;
        let process = Process {
            program: arguments.remove(0).into(),
            arguments: arguments.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            terminal_names: env.terminal_names,
            if_attended: env.if_attended,
            env: env
                .variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            umask: caller.umask,
            open_files: caller.open_files.or_else(processes::original_open_files),
            stdin: exec.stdin,
            max_log,
            ready_pattern: exec.ready_pattern,
            ready_port: exec.ready_port,
            watch: exec.watch,
            kill_leftovers: exec.kill_leftovers,
            groups_only: self.groups_only,
            limits,
            grace: exec.grace,
        };
        let keeper = keeper.clone();
        Ok(Work::new(spec, |cx| launch::run(cx, keeper, process, options)))
    }
}
