//! The options of a shell job, which `run` and `start` share.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Context as _, Result, ensure};
use clap::{
    Args,
    builder::{NonEmptyStringValueParser, OsStringValueParser, TypedValueParser},
};
use outlast_protocol::{
    OsText,
    units::{parse_duration, parse_size},
    wire::CallRequest,
};
use serde_json::{Map, Value, json};

use super::keyboard::Typing;

#[derive(Args, Debug, Default)]
pub(super) struct JobOptions {
    /// Run the job in this directory
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Set an environment variable. The job also inherits your environment, unless it runs on a
    /// remote. Can be repeated
    #[arg(long, value_name = "K=V", value_parser = variable())]
    env: Vec<(String, OsText)>,
    /// A name to use in place of the job's id. It can be reused once the job ends
    #[arg(long)]
    name: Option<String>,
    /// Run only once: repeating this key in the session gives the same job
    #[arg(long, value_name = "K")]
    pub(super) key: Option<String>,
    /// Stop the job after this long, such as 30s or 2h
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Stop the job after this long without output
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    idle_timeout: Option<Duration>,
    /// Limit the job's log to this size, such as 1MiB. The start and the end are kept
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_log: Option<u64>,
    /// Keep the job's stdin open, for `outlast send`
    #[arg(long)]
    stdin: bool,
    /// Run the job on a terminal of its own
    #[arg(long)]
    pty: bool,
    /// The job is ready when a line of its output matches this regular expression
    #[arg(long, value_name = "RE")]
    ready_pattern: Option<String>,
    /// The job is ready when this local port accepts connections
    #[arg(long, value_name = "N")]
    ready_port: Option<u16>,
    /// Post a notice when lines of output match this regular expression
    #[arg(long, value_name = "RE")]
    watch: Option<String>,
    /// When the command exits, stop any processes that it left running
    #[arg(long)]
    kill_leftovers: bool,
    /// Wait for a place in this queue before starting. All sessions share the queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Start only after job ID has succeeded. If it does not succeed, this job is cancelled. Can be
    /// repeated
    #[arg(long, value_name = "ID")]
    after: Vec<String>,
    /// When the job is stopped, wait this long between TERM and KILL [default: 3s]
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    grace: Option<Duration>,
    /// Run the job on a machine or cluster that the config defines as [remote.REMOTE]. Of your
    /// environment, it gets only the --env variables
    #[arg(long, value_name = "REMOTE", value_parser = NonEmptyStringValueParser::new())]
    on: Option<String>,
    /// When the remote job ends, copy this file or folder back, next to the job's log. Can be
    /// repeated
    #[arg(long, value_name = "PATH", requires = "on")]
    fetch: Vec<String>,
    /// The command. A single argument is run as a shell script; several are a program and its
    /// arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl JobOptions {
    pub(super) fn of(command: &[OsString]) -> Self {
        Self { command: command.into(), ..Self::default() }
    }

    pub(super) fn typing(&self) -> Typing {
        match (self.pty, self.stdin) {
            (true, _) => Typing::Keys,
            (_, true) => Typing::Lines,
            _ => Typing::Nothing,
        }
    }

    /// The call of the shell tool, with this process's directory and environment.
    pub(super) fn into_call(self) -> Result<CallRequest> {
        // The tool treats an empty string as unset, because models use it that way. On the command
        // line it is more likely an unset variable in a script.
        ensure!(self.queue.as_deref() != Some(""), "the queue's name is empty");
        ensure!(!self.after.contains(&String::new()), "the job to run after has an empty name");
        let pattern =
            |it: Option<String>| it.map(|it| if it.is_empty() { "(?:)".into() } else { it });
        let workdir = match self.on {
            // The remote's settings decide which machine the directory is on, so the path is passed
            // as it was written.
            Some(_) => self.cwd,
            None => self.cwd.map(std::path::absolute).transpose().context("wrong --cwd")?,
        };
        let workdir = json!(workdir.map(|path| OsText::from(path.into_os_string())));
        let command: Vec<_> = self.command.into_iter().map(OsText::from).collect();
        let env: Map<_, _> = self.env.into_iter().map(|(name, to)| (name, json!(to))).collect();
        let fields = [
            match &command[..] {
                [script] => ("command", json!(script)),
                argv => ("argv", json!(argv)),
            },
            ("workdir", workdir),
            ("env", json!((!env.is_empty()).then_some(env))),
            ("max_log", json!(self.max_log.map(|bytes| bytes.to_string()))),
            ("stdin", json!(self.stdin)),
            ("pty", json!(self.pty)),
            ("ready_pattern", json!(pattern(self.ready_pattern))),
            ("ready_port", json!(self.ready_port)),
            ("watch", json!(pattern(self.watch))),
            ("queue", json!(self.queue)),
            ("after", json!((!self.after.is_empty()).then_some(self.after))),
            ("grace", json!(self.grace.map(|grace| format!("{}ms", grace.as_millis())))),
            ("on", json!(self.on)),
            ("fetch", json!((!self.fetch.is_empty()).then_some(self.fetch))),
            ("kill_leftovers", json!(self.kill_leftovers)),
        ];
        let is_set = |(_, value): &(_, Value)| !matches!(value, Value::Null | Value::Bool(false));
        Ok(CallRequest {
            tool: "shell".into(),
            input: Some(fields.into_iter().filter(is_set).collect()),
            key: self.key,
            name: self.name,
            timeout: self.timeout,
            idle_timeout: self.idle_timeout,
            caller: Some(outlast_plugins::shell::current_caller()),
            ..CallRequest::default()
        })
    }
}

/// Reads `NAME=VALUE`, whose value may be any bytes.
pub(super) fn variable() -> impl TypedValueParser<Value = (String, OsText)> {
    OsStringValueParser::new().try_map(|pair| {
        let mut parts = pair.as_encoded_bytes().splitn(2, |&byte| byte == b'=');
        match (parts.next().map(str::from_utf8), parts.next()) {
            (Some(Ok(name)), Some(value)) if !name.is_empty() => {
                Ok((name.to_owned(), OsText::from(outlast_system::files::os_string(value.into()))))
            }
            (Some(Err(_)), _) => Err("its name is not UTF-8"),
            _ => Err("write it as NAME=VALUE"),
        }
    })
}
