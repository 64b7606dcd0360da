//! Starting a job's main process, in its keeper.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStringExt as _, process::CommandExt as _},
    },
    path::Path,
    process::Command,
};

use rustix::{
    fs::{Mode, OFlags},
    pty::{self, OpenptFlags},
    termios::{self, InputModes, LocalModes, SpecialCodeIndex, Winsize},
};

use super::{files::Directory, is_portable, native, own, start::Start, tree::Tracking};
pub use super::{tree::Tree, wakeups::Wakeups};
use crate::{JOB_VARIABLE, NotStarted, Program, Started, Streams};

/// The keeper's end of one of the job's streams.
pub type Pipe = File;

/// The keeper's ends of stdout, stderr and stdin, and the terminal.
type Ends = (Pipe, Option<Pipe>, Option<Pipe>, Option<Terminal>);

/// Starts the job, and returns to the directory `home`. The job's exit will ring the wakeups.
pub fn start(job: Program, home: &Directory, _: &Wakeups) -> Result<Started, NotStarted> {
    let tracking = if !native::sees_own_processes() {
        Tracking::Group
    } else if job.without_adopting || is_portable() {
        Tracking::search(job.job.clone())
    } else {
        native::adopt_orphans().map_err(NotStarted::while_trying("become a subreaper"))?;
        Tracking::Adopt
    };
    let mut command = Command::new(&job.program);
    command.args(job.arguments).env_clear().envs(job.env).env(JOB_VARIABLE, job.job);
    // A group of its own, so that its `kill 0` does not reach the keeper.
    command.process_group(0);
    let (streams, (stdout, stderr, stdin, terminal)) =
        connect(&mut command, job.streams, &job.terminal_names)
            .map_err(NotStarted::while_trying("open its input and output"))?;

    native::take_on(&job.limits).map_err(NotStarted::while_trying(
        "give it its caller's priority and limits, since the daemon's are tighter; `outlast stop` ends that daemon",
    ))?;
    env::set_current_dir(&job.cwd)
        .map_err(NotStarted::while_trying(format!("enter {}", job.cwd.display())))?;
    job.open_files.into_iter().for_each(own::set_open_files);
    let own_umask = own::set_umask(job.umask);
    let child = spawn(Start { name: job.program.clone(), command, streams }, terminal.is_some());
    own::set_umask(own_umask);
    own::set_open_files(u64::MAX);
    let _ = home.enter();

    let child = child.map_err(|cause| NotStarted::cannot_run(&job.program, &cause))?;
    Ok(Started { tree: Tree::new(child, tracking), stdout, stderr, stdin, terminal })
}

/// Gives the new process's id.
fn spawn(start: Start, has_terminal: bool) -> io::Result<i32> {
    // The rest is left to std, which knows what to do with a script that names no interpreter, and
    // when to search further.
    #[cfg(target_os = "linux")]
    if !has_terminal
        && !is_portable()
        && let Some(child) = super::vfork::child(&start)
    {
        return Ok(child);
    }
    let mut command = start.into_command();
    if has_terminal {
        take_foreground(&mut command);
    }
    command.spawn().map(|child| child.id().cast_signed())
}

/// Gives the job's ends of its streams, and the keeper's.
fn connect(
    command: &mut Command,
    streams: Streams,
    terminal_names: &[String],
) -> io::Result<([OwnedFd; 3], Ends)> {
    let ours = |end: OwnedFd| rustix::io::ioctl_fionbio(&end, true).map(|()| File::from(end));
    let (takes_input, is_stderr_apart) = match streams {
        Streams::Pipes { takes_input, is_stderr_apart } => (takes_input, is_stderr_apart),
        Streams::Terminal(rows, columns) => {
            let (master, terminal, path) = Terminal::open()?;
            let slave = || terminal.0.try_clone().map(OwnedFd::from);
            command.envs(terminal_names.iter().map(|name| (name, &path)));
            terminal.resize(rows, columns);
            let (master, theirs) = (ours(master)?, [slave()?, slave()?, slave()?]);
            return Ok((theirs, (master.try_clone()?, None, Some(master), Some(terminal))));
        }
    };
    let pipe = || io::pipe().map(|(reader, writer)| (OwnedFd::from(reader), OwnedFd::from(writer)));
    let (stdout, output) = pipe()?;
    let (stderr, errors) = match is_stderr_apart.then(pipe).transpose()? {
        Some((reader, writer)) => (Some(ours(reader)?), writer),
        None => (None, output.try_clone()?),
    };
    let (input, stdin) = match takes_input.then(pipe).transpose()? {
        Some((reader, writer)) => (reader, Some(ours(writer)?)),
        None => (File::open("/dev/null")?.into(), None),
    };
    Ok(([input, output, errors], (ours(stdout)?, stderr, stdin, None)))
}

/// Makes the command's process group the foreground of the terminal on its stdin, before it runs.
fn take_foreground(command: &mut Command) {
    let claim = || {
        // SAFETY: these calls are async-signal-safe and touch no memory. Without SIGTTOU ignored,
        // a background group that claims the terminal is stopped.
        unsafe {
            libc::signal(libc::SIGTTOU, libc::SIG_IGN);
            libc::tcsetpgrp(0, libc::getpgrp());
            libc::signal(libc::SIGTTOU, libc::SIG_DFL);
        }
        Ok(())
    };
    // SAFETY: `claim` neither allocates nor locks, so it may run between fork and exec.
    unsafe { command.pre_exec(claim) };
}

/// Tries to make a pipe hold this many bytes.
pub fn widen(pipe: &Pipe, bytes: usize) {
    native::widen_pipe(pipe, bytes);
}

/// Tries to reserve this much disk space past a file's end. Zero frees what is reserved and unused.
pub fn set_aside(file: &Path, bytes: u64) {
    let _ = File::options().write(true).open(file).and_then(|file| native::set_aside(&file, bytes));
}

/// Whether the job has written output that has not reached the pipe yet. On Unix that never
/// happens.
pub fn is_arriving(_: &Pipe) -> bool {
    false
}

/// The job's end of its terminal. Holding it open keeps the keeper's reads from failing.
pub struct Terminal(File);

impl Terminal {
    /// Opens a terminal and makes it this session's. Gives its master end and its name too.
    ///
    /// The keeper leads the session, not the job, so the job's exit sends its leftovers no SIGHUP.
    fn open() -> io::Result<(OwnedFd, Self, OsString)> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let name = OsString::from_vec(pty::ptsname(&master, Vec::new())?.into_bytes());
        let slave = rustix::fs::open(&name, flags, Mode::empty())?;
        rustix::process::ioctl_tiocsctty(&slave)?;
        Ok((master, Self(slave.into()), name))
    }

    /// Sets the size. If it has changed, the job gets SIGWINCH.
    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        let _ = termios::tcsetwinsize(&self.0, size);
    }

    /// Whether it gives the job whole lines, and not each key.
    pub fn is_in_line_mode(&self) -> bool {
        termios::tcgetattr(&self.0).is_ok_and(|it| it.local_modes.contains(LocalModes::ICANON))
    }

    /// Whether Enter ends a line. In line mode, it may be that only a newline does.
    pub fn takes_enter(&self) -> bool {
        let settings = termios::tcgetattr(&self.0);
        settings.is_ok_and(|it| it.input_modes.contains(InputModes::ICRNL))
            || !self.is_in_line_mode()
    }

    /// The keys that end the job's input.
    pub fn end_of_input(&self, is_mid_line: bool) -> Vec<u8> {
        let key =
            termios::tcgetattr(&self.0).map_or(4, |it| it.special_codes[SpecialCodeIndex::VEOF]);
        // After an unfinished line, the first press only sends that line.
        vec![key; 1 + usize::from(is_mid_line)]
    }
}
