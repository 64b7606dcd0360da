//! What the job's main process is started with.

use std::ffi::OsString;

use outlast_actors::JobId;
use outlast_system::Program;

use crate::shell::{
    attachment::Size,
    wire::{Process, StdinMode},
};

/// How the job's standard streams are set up.
pub(super) struct Streams {
    pub(super) stdin: StdinMode,
    pub(super) is_stderr_apart: bool,
    /// The size of its terminal.
    pub(super) size: Size,
    /// Whether a person's terminal shows it from its start.
    pub(super) is_attended: bool,
}

impl Streams {
    pub(super) fn has_terminal(&self) -> bool {
        self.stdin == StdinMode::Terminal
    }
}

/// Takes the large parts out of `process`, so that a keeper does not hold them for the job's whole life.
pub(super) fn program(job: JobId, process: &mut Process, streams: &Streams, umask: u32) -> Program {
    let env = std::mem::take(&mut process.env).into_iter();
    let mut env: Vec<(OsString, OsString)> =
        env.map(|(name, to)| (name.into(), to.into())).collect();
    for (name, value) in process.if_attended.drain(..).filter(|_| streams.is_attended) {
        env.retain(|(other, _)| *other != *name);
        env.extend(value.map(|value| (name.into(), value.into())));
    }
    Program {
        program: process.program.clone().into(),
        arguments: std::mem::take(&mut process.arguments).into_iter().map(Into::into).collect(),
        cwd: process.cwd.clone().into(),
        env,
        job: job.to_string(),
        terminal_names: process.terminal_names.clone(),
        umask: process.umask.unwrap_or(umask),
        open_files: process.open_files,
        limits: process.limits.clone(),
        without_adopting: process.groups_only,
        streams: match streams.stdin {
            StdinMode::Terminal => {
                outlast_system::Streams::Terminal(streams.size.rows, streams.size.columns)
            }
            stdin => outlast_system::Streams::Pipes {
                takes_input: stdin == StdinMode::Pipe,
                is_stderr_apart: streams.is_stderr_apart,
            },
        },
    }
}
