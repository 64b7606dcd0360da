//! Starts keepers. Windows has no fork, so the keeper's program is started anew for each.

use std::{
    convert::Infallible,
    env,
    fs::File,
    io,
    os::windows::io::AsRawHandle as _,
    path::{Path, PathBuf},
    process::Child,
    ptr,
    time::Duration,
};

use windows_sys::Win32::{
    Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle},
    System::{
        Console::SetConsoleCtrlHandler,
        Threading::{GetCurrentProcess, PROCESS_DUP_HANDLE},
    },
};

use super::{
    check,
    launch::Launch,
    pipe, processes,
    transport::{self, Stream},
    unsupported,
};
use crate::{KEEPER_FLAG, KeeperHandles, KeeperTask};

/// How long a keeper has to start. A virus scanner may read its program first.
const PATIENCE: Duration = Duration::from_secs(30);
/// The last argument of a keeper that has left its host's process tree.
const APART: &str = "--apart";

/// This program.
pub fn own_program() -> io::Result<PathBuf> {
    env::current_exe()
}

/// The same path. No upgrade can replace a program while it runs.
pub fn pinned(program: PathBuf) -> PathBuf {
    program
}

/// A keeper that has been asked for.
pub struct PendingKeeper {
    /// The connection to it.
    pub stream: Stream,
    /// How much of the launch has been sent.
    pub sent: usize,
}

/// A host's own source of keepers.
#[derive(Debug)]
pub struct Nursery(PathBuf);

impl Nursery {
    /// A nursery that will run `program`.
    pub fn new(program: PathBuf) -> Self {
        Self(program)
    }

    /// The program.
    pub fn program(&self) -> &Path {
        &self.0
    }

    /// Starts a keeper for the job with this held lock. Blocks.
    pub fn start_keeper(
        &self,
        _launch: &[u8],
        lock: &File,
        _directory: &Path,
    ) -> io::Result<PendingKeeper> {
        let name = pipe::new_name()?;
        let server = pipe::instance(&name, true)?;
        start(&which::which(&self.0).map_err(io::Error::other)?, &[KEEPER_FLAG, &name])?;
        let stream = pipe::await_client(server, PATIENCE)?;
        let keeper = transport::client_of(&stream).ok_or(io::ErrorKind::BrokenPipe)?;
        let keeper = processes::open(keeper.cast_unsigned(), PROCESS_DUP_HANDLE)?;
        // The handle is duplicated into the keeper, because an inheritable one would also go to any
        // other child that the host starts just then. The keeper need not know the handle, and does
        // nothing before it has the launch.
        // SAFETY: all three handles are open, and only `theirs` is written.
        check(unsafe {
            let (own, lock, mut theirs) =
                (GetCurrentProcess(), lock.as_raw_handle(), ptr::null_mut());
            DuplicateHandle(
                own,
                lock,
                keeper.as_raw_handle(),
                &raw mut theirs,
                0,
                0,
                DUPLICATE_SAME_ACCESS,
            )
        })?;
        Ok(PendingKeeper { stream, sent: 0 })
    }

    /// There is no lasting process to replace.
    pub fn retire(&self) {}
}

/// A keeper gets only the variables that Windows itself needs, and holds no directory of its host's.
fn start(program: &Path, arguments: &[&str]) -> io::Result<()> {
    let kept = ["SystemRoot", "PATH", "PATHEXT"].into_iter();
    let env = kept.filter_map(|name| Some((name.into(), env::var_os(name)?))).collect();
    let (arguments, cwd) =
        (Vec::from_iter(arguments.iter().map(Into::into)), env::var_os("SystemRoot"));
    Launch { arguments: &arguments, env, cwd: cwd.as_deref(), ..Launch::default() }.apart(program)
}

/// If this process was started to keep a job, does that and exits. Otherwise returns at once.
pub fn run_if_requested(run: fn(KeeperTask) -> io::Result<()>) {
    let arguments =
        Vec::from_iter(env::args_os().skip(1).take(3).map(|it| it.to_string_lossy().into_owned()));
    let outcome = match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        // This first process exits, so whoever kills the host's whole tree does not find the keeper in it.
        [KEEPER_FLAG, name] => {
            own_program().and_then(|own| start(&own, &[KEEPER_FLAG, name, APART]))
        }
        [KEEPER_FLAG, name, APART] => Stream::open(name).and_then(|host| {
            // SAFETY: it has no preconditions. Without this call, the job would inherit that Ctrl-C
            // is ignored.
            unsafe { SetConsoleCtrlHandler(None, 0) };
            run(KeeperTask::Keep(KeeperHandles {
                host,
                lock: None,
                directory: None,
                attached: Vec::new(),
            }))
        }),
        _ => return,
    };
    std::process::exit(outcome.is_err().into());
}

/// No client lends a nursery here.
#[derive(Debug)]
pub struct Lent(Infallible);

impl Lent {
    /// It always fails.
    pub fn new(_orders: Stream, _at_most_once: bool) -> io::Result<Self> {
        Err(unsupported("lending a nursery"))
    }

    /// See [`Lent`].
    pub fn consult(&self) -> io::Result<Stream> {
        match self.0 {}
    }

    /// See [`Lent`].
    pub fn start_keeper(
        &self,
        _launch: &[u8],
        _lock: &File,
        _directory: &Path,
    ) -> io::Result<PendingKeeper> {
        match self.0 {}
    }
}

/// It always fails.
pub fn lend(_program: &Path, _orders: Stream, _attached: &[Stream]) -> io::Result<Option<Child>> {
    Err(unsupported("lending a nursery"))
}
