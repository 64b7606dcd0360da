//! The plain types of the modules' common interface.

use std::{ffi::OsString, fmt::Display, fs::File, io};

use serde::{Deserialize, Serialize};

use crate::{
    files::Directory,
    job::{Pipe, Terminal, Tree},
    transport::Stream,
};

/// The name of a keeper's process, which a tree kill spares.
pub const KEEPER_NAME: &str = "outlast-keeper";
/// The name of a daemon's process, which a tree kill spares too.
pub const DAEMON_NAME: &str = "outlast-daemon";
/// The first argument of a program that is started to keep jobs.
pub(crate) const KEEPER_FLAG: &str = "--outlast-keeper";
/// The variable that holds the job's id in each of its processes. It identifies them once they are
/// orphans.
pub const JOB_VARIABLE: &str = "OUTLAST_JOB";

/// The features that only some systems have.
#[derive(Debug, Clone, Copy)]
pub struct Abilities {
    /// A client can start its job's keeper, and hand its own connections to that keeper.
    pub lend_keepers: bool,
    /// A job's processes can outlive its keeper.
    pub leave_orphans: bool,
    /// A directory can be renamed while files in it are open.
    pub rename_what_is_open: bool,
    /// `sh` is available, and so is an ssh that can share connections.
    pub count_on_sh: bool,
}

/// Two numbers that identify a file. A move keeps them, and a copy does not.
pub type Identity = (u64, u64);

/// A signal that Outlast sends to a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Ask it to exit.
    Terminate,
    /// End it at once.
    Kill,
    /// Resume it, if it has been stopped.
    Continue,
}

/// A signal that this process can get from its terminal or from another process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Ctrl-C.
    Interrupt,
    /// A request to end.
    Terminate,
    /// Ctrl-\, or Ctrl-Break.
    Quit,
    /// Its terminal is gone.
    HangUp,
    /// Ctrl-Z.
    Suspend,
    /// Its terminal has a new size.
    Resize,
}

/// One of this process's outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Out {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// A caller's limits, where they differ from those that a keeper inherits from its host. Keepers of
/// other versions read this, so fields may only be added.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Limits {
    /// Its priority, as a `nice` value.
    pub nice: Option<i32>,
    /// The processors that it may use.
    pub cpus: Option<Vec<usize>>,
    /// What `ulimit` sets.
    pub resources: Vec<ResourceLimit>,
}

/// One limit of `ulimit`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ResourceLimit {
    pub(crate) resource: u32,
    pub(crate) soft: u64,
    pub(crate) hard: u64,
}

/// A job's main process, before it is started.
pub struct Program {
    /// A path, or a name to find on the `PATH` of `env`.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Its directory.
    pub cwd: OsString,
    /// All its variables. A later one replaces an earlier one of the same name.
    pub env: Vec<(OsString, OsString)>,
    /// The value of [`JOB_VARIABLE`].
    pub job: String,
    /// The variables to set to the path of its terminal.
    pub terminal_names: Vec<String>,
    /// Its umask.
    pub umask: u32,
    /// Its soft limit on open files.
    pub open_files: Option<u64>,
    /// Its other limits.
    pub limits: Limits,
    /// Whether its processes are to be found by searching, even where the system could adopt them.
    pub without_adopting: bool,
    /// Its standard streams.
    pub streams: Streams,
}

/// How a job's standard streams are set up.
#[derive(Debug, Clone, Copy)]
pub enum Streams {
    /// Its output goes to pipes.
    Pipes {
        /// Whether its stdin is a pipe too. Otherwise that is empty.
        takes_input: bool,
        /// Whether its stderr has a pipe of its own.
        is_stderr_apart: bool,
    },
    /// All three are a terminal of this many rows and columns.
    Terminal(u16, u16),
}

/// A job that has started, and the keeper's ends of its streams, which are non-blocking.
pub struct Started {
    /// Its processes.
    pub tree: Tree,
    /// Its output.
    pub stdout: Pipe,
    /// Its stderr, if that is apart.
    pub stderr: Option<Pipe>,
    /// Its input, if it takes any.
    pub stdin: Option<Pipe>,
    /// Its terminal, if it has one.
    pub terminal: Option<Terminal>,
}

/// Why a job did not start.
#[derive(Debug)]
pub struct NotStarted {
    /// The exit code that a shell would give for that.
    pub code: Option<i32>,
    /// The reason, for the user.
    pub why: String,
}

impl NotStarted {
    /// Turns the error of a step before the start into "cannot ACTION: ERROR".
    pub fn while_trying(action: impl Display) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self { code: None, why: format!("cannot {action}: {cause}") }
    }

    pub(crate) fn cannot_run(program: &OsString, cause: &io::Error) -> Self {
        let code = Some(if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 });
        Self { code, why: format!("cannot run {}: {cause}", program.display()) }
    }
}

/// How a job's main process ended.
#[derive(Debug, Clone, Copy, Default)]
pub struct Status {
    /// Its exit code, if it exited.
    pub code: Option<i32>,
    /// The signal that ended it, if one did.
    pub signal: Option<i32>,
}

/// What a process that was started to keep jobs is to do.
pub enum KeeperTask {
    /// Answer a question of the host's on this connection.
    Answer(Stream),
    /// Be the keeper of the job that the host is about to describe. The process exits afterwards.
    Keep(KeeperHandles),
    /// Tell the host that no keeper could be started.
    Refuse(Stream, io::Error),
}

/// What a keeper is given.
pub struct KeeperHandles {
    /// Its connection to the host.
    pub host: Stream,
    /// The job's lock, already held. Where there is none, it is held until this process exits.
    pub lock: Option<File>,
    /// The job's directory, if the host could hand that over.
    pub directory: Option<Directory>,
    /// The connections of the client that launched the job.
    pub attached: Vec<Stream>,
}
