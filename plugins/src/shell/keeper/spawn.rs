//! Starting the job's main process.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::process::CommandExt as _,
    },
    process::{Command, Stdio},
};

use outlast_actors::JobId;

use super::input::Stdin;
use crate::shell::{
    attachment::{Size, Stream},
    environment::JOB_VARIABLE,
    platform,
    wire::{Process, StdinMode},
};

pub(super) struct Spawned {
    pub(super) pid: i32,
    /// Where stdout and stderr come out.
    pub(super) output: Vec<(Stream, File)>,
    pub(super) stdin: Stdin,
}

/// How the job's standard streams are set up.
pub(super) struct Streams {
    pub(super) stdin: StdinMode,
    pub(super) is_stderr_apart: bool,
    /// That of its terminal.
    pub(super) size: Size,
    /// Whether a person's terminal shows it from its start.
    pub(super) is_attended: bool,
}

impl Streams {
    pub(super) fn has_terminal(&self) -> bool {
        self.stdin == StdinMode::Terminal
    }
}

/// Why the job did not start, with the exit code that a shell would give for that.
pub(super) struct NotStarted {
    pub(super) code: Option<i32>,
    pub(super) why: String,
}

impl NotStarted {
    pub(super) fn while_trying(action: impl std::fmt::Display) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self { code: None, why: format!("cannot {action}: {cause}") }
    }
}

/// The keeper is back in the job's own `directory` afterwards, if the job has started.
pub(super) fn spawn(
    job: JobId,
    process: &mut Process,
    streams: &Streams,
    umask: u32,
    directory: BorrowedFd,
) -> Result<Spawned, NotStarted> {
    let (program, cwd) =
        (OsString::from(process.program.clone()), OsString::from(process.cwd.clone()));
    let mut command = Command::new(&program);
    command
        .args(std::mem::take(&mut process.arguments).into_iter().map(OsString::from))
        .env_clear()
        .envs(
            std::mem::take(&mut process.env)
                .into_iter()
                .map(|(name, value)| (OsString::from(name), OsString::from(value))),
        )
        .env(JOB_VARIABLE, job.to_string())
        // A group of its own, so that its `kill 0` does not reach the keeper.
        .process_group(0);
    for (name, value) in process.if_attended.drain(..).filter(|_| streams.is_attended) {
        match value {
            Some(value) => command.env(name, OsString::from(value)),
            None => command.env_remove(name),
        };
    }
    let (output, stdin) = connect(&mut command, streams, &process.terminal_names)
        .map_err(NotStarted::while_trying("open its input and output"))?;

    platform::take_on(&process.limits).map_err(NotStarted::while_trying(
        "give it its caller's priority and limits, since the daemon's are tighter; `outlast stop` ends that daemon",
    ))?;
    env::set_current_dir(&cwd)
        .map_err(NotStarted::while_trying(format!("enter {}", cwd.display())))?;
    process.open_files.into_iter().for_each(platform::set_open_files);
    let own_umask = platform::set_umask(process.umask.unwrap_or(umask));
    let child = command.spawn();
    platform::set_umask(own_umask);
    platform::set_open_files(u64::MAX);
    let _ = rustix::process::fchdir(directory);

    match child {
        Ok(child) => Ok(Spawned { pid: child.id() as i32, output, stdin }),
        Err(cause) => Err(NotStarted {
            code: Some(if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }),
            why: format!("cannot run {}: {cause}", program.display()),
        }),
    }
}

/// Gives the command its standard streams, and gives the keeper's ends of them.
fn connect(
    command: &mut Command,
    streams: &Streams,
    terminal_names: &[String],
) -> io::Result<(Vec<(Stream, File)>, Stdin)> {
    let file = |end: OwnedFd| rustix::io::ioctl_fionbio(&end, true).map(|()| File::from(end));
    if streams.has_terminal() {
        let (master, slave, path) = platform::open_terminal()?;
        command.envs(terminal_names.iter().map(|name| (name, &path)));
        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave.try_clone()?);
        platform::take_foreground(command);
        let output = vec![(Stream::Stdout, master.try_clone()?)];
        let stdin = Stdin::terminal(file(master.into())?, slave);
        stdin.resize(streams.size);
        return Ok((output, stdin));
    }
    let (reader, writer) = io::pipe()?;
    let mut output = vec![(Stream::Stdout, file(reader.into())?)];
    command.stdout(writer.try_clone()?).stderr(writer).stdin(Stdio::null());
    if streams.is_stderr_apart {
        let (reader, writer) = io::pipe()?;
        command.stderr(writer);
        output.push((Stream::Stderr, file(reader.into())?));
    }
    let mut stdin = Stdin::default();
    if streams.stdin == StdinMode::Pipe {
        let (reader, writer) = io::pipe()?;
        command.stdin(reader);
        stdin = Stdin::pipe(file(writer.into())?);
    }
    Ok((output, stdin))
}
