//! Starting a job's main process, in its keeper.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read as _, Write as _},
    os::windows::io::{AsRawHandle as _, OwnedHandle},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use windows_sys::Win32::{
    Foundation::WAIT_OBJECT_0,
    System::{
        Console::{
            COORD, CTRL_BREAK_EVENT, CreatePseudoConsole, GenerateConsoleCtrlEvent, HPCON,
            ResizePseudoConsole,
        },
        Threading::{CREATE_NEW_PROCESS_GROUP, GetExitCodeProcess, INFINITE, WaitForSingleObject},
    },
};

use super::{
    files::Directory,
    job_object::JobObject,
    launch::Launch,
    pipe,
    processes::{self, is_same_variable},
    signals,
    transport::{Stream, Watch, poll},
};
use crate::{JOB_VARIABLE, NotStarted, Order, Program, Signal, Started, Status, Streams};

/// The keeper's end of one of the job's streams.
pub type Pipe = Stream;

/// Starts the job, whose exit then rings the wakeups.
pub fn start(
    mut job: Program,
    _home: &Directory,
    wakeups: &Wakeups,
) -> Result<Started, NotStarted> {
    if !Path::new(&job.cwd).is_dir() {
        let enter = NotStarted::while_trying(format!("enter {}", job.cwd.display()));
        return Err(enter(io::ErrorKind::NotFound.into()));
    }
    let cannot_run = |cause| NotStarted::cannot_run(&job.program, &cause);
    let program = find(&job).map_err(cannot_run)?;
    let object = JobObject::new(true).map_err(NotStarted::while_trying("make its Job Object"))?;
    let ends =
        Ends::new(job.streams).map_err(NotStarted::while_trying("open its input and output"))?;
    job.env.push((JOB_VARIABLE.into(), job.job.into()));
    let launch = Launch {
        arguments: &job.arguments,
        env: job.env,
        cwd: Some(&job.cwd),
        // A process in a new group can be sent Ctrl-Break, but ignores Ctrl-C. A job on a terminal
        // needs Ctrl-C, so it gets no new group.
        flags: if ends.terminal.is_none() { CREATE_NEW_PROCESS_GROUP } else { 0 },
        streams: ends.theirs.as_ref().map(|streams| streams.each_ref()),
        job: Some(&object),
        terminal: ends.terminal.as_ref().map(|terminal| terminal.0),
    };
    let (main, id) = launch.start(&program).map_err(cannot_run)?;
    let (main, ringer) = (Arc::new(main), wakeups.ringer.clone());
    let watched = main.clone();
    let watch = move || {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(watched.as_raw_handle(), INFINITE) };
        (&*ringer).write_all(b"!")
    };
    thread::Builder::new().spawn(watch).map_err(NotStarted::while_trying("watch it"))?;
    let Ends { stdout, stderr, stdin, terminal, .. } = ends;
    let tree = Tree { object, main, id, has_own_group: terminal.is_none(), status: None };
    Ok(Started { tree, stdout, stderr, stdin, terminal })
}

/// Finds the program on the job's own `PATH`, with any of the extensions in `PATHEXT`.
fn find(job: &Program) -> io::Result<PathBuf> {
    let path = job.env.iter().rfind(|(name, _)| is_same_variable(name, OsStr::new("PATH")));
    let found = which::which_in(&job.program, path.map(|(_, path)| path), &job.cwd);
    found.map_err(|_| io::ErrorKind::NotFound.into())
}

struct Ends {
    stdout: Pipe,
    stderr: Option<Pipe>,
    stdin: Option<Pipe>,
    terminal: Option<Terminal>,
    /// The job's stdin, stdout and stderr, unless it has a terminal.
    theirs: Option<[File; 3]>,
}

impl Ends {
    fn new(streams: Streams) -> io::Result<Self> {
        let (stdout, out) = pipe::with_plain_end()?;
        let (takes_input, is_stderr_apart) = match streams {
            Streams::Pipes { takes_input, is_stderr_apart } => (takes_input, is_stderr_apart),
            Streams::Terminal(rows, columns) => {
                let (stdin, keys) = pipe::with_plain_end()?;
                let terminal = Some(Terminal::open(size(rows, columns), &keys, &out)?);
                return Ok(Self {
                    stdout,
                    stderr: None,
                    stdin: Some(stdin),
                    terminal,
                    theirs: None,
                });
            }
        };
        let (stderr, errors) = is_stderr_apart.then(pipe::with_plain_end).transpose()?.unzip();
        let (stdin, input) = takes_input.then(pipe::with_plain_end).transpose()?.unzip();
        let errors = errors.map_or_else(|| out.try_clone(), Ok)?;
        let input = input.map_or_else(|| File::open("NUL"), Ok)?;
        Ok(Self { stdout, stderr, stdin, terminal: None, theirs: Some([input, out, errors]) })
    }
}

/// Does nothing, because a pipe's size is fixed when it is made.
pub fn widen(_: &Pipe, _bytes: usize) {}

/// Does nothing, because NTFS reserves space by itself.
pub fn set_aside(_file: &Path, _bytes: u64) {}

/// Whether output that the job has written is still on its way to an empty pipe. It passes through
/// another thread, and a terminal's through another process too, so this waits a moment.
pub fn is_arriving(pipe: &Pipe) -> bool {
    poll(&mut [Watch::new(pipe, true, false)], Some(Duration::from_millis(250))).is_ok_and(|it| it)
}

/// A pseudoconsole. It lasts as long as the keeper, since closing it would end the job's leftovers.
pub struct Terminal(HPCON);

fn size(rows: u16, columns: u16) -> COORD {
    let side = |length: u16| length.try_into().unwrap_or(i16::MAX);
    COORD { X: side(columns), Y: side(rows) }
}

impl Terminal {
    fn open(size: COORD, keys: &File, screen: &File) -> io::Result<Self> {
        let mut console = 0;
        // SAFETY: both handles are open, and the system keeps copies of them.
        match unsafe {
            CreatePseudoConsole(
                size,
                keys.as_raw_handle(),
                screen.as_raw_handle(),
                0,
                &raw mut console,
            )
        } {
            0.. => Ok(Self(console)),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    /// Sets the size, and tells the job if it has changed.
    pub fn resize(&self, rows: u16, columns: u16) {
        // SAFETY: the console is never closed.
        unsafe { ResizePseudoConsole(self.0, size(rows, columns)) };
    }

    /// The console edits lines itself, so it takes each key as it comes.
    pub fn is_in_line_mode(&self) -> bool {
        false
    }

    /// Whether Enter ends a line.
    pub fn takes_enter(&self) -> bool {
        true
    }

    /// The keys that end the job's input: Ctrl-Z, on a line of its own.
    pub fn end_of_input(&self, is_mid_line: bool) -> Vec<u8> {
        b"\r\x1a\r"[usize::from(!is_mid_line)..].into()
    }
}

/// A job's processes, as its keeper sees them. They die with it.
pub struct Tree {
    object: JobObject,
    main: Arc<OwnedHandle>,
    id: u32,
    has_own_group: bool,
    status: Option<Status>,
}

impl Tree {
    /// The id of the main process.
    pub fn main(&self) -> i32 {
        self.id.cast_signed()
    }

    /// Nothing here needs to know when the main process started.
    pub fn main_started(&self) -> Option<u64> {
        None
    }

    /// How the main process ended, once it has been [reaped](Self::reap).
    pub fn status(&self) -> Option<Status> {
        self.status
    }

    /// Whether the wakeups ring when the last process goes.
    pub fn reports_deaths(&self) -> bool {
        false
    }

    /// Takes note of the main process's exit.
    pub fn reap(&mut self) {
        let (main, mut code) = (self.main.as_raw_handle(), 0);
        // SAFETY: the handle is open. The wait comes first, since any number can be an exit code.
        if unsafe {
            WaitForSingleObject(main, 0) == WAIT_OBJECT_0
                && GetExitCodeProcess(main, &raw mut code) != 0
        } {
            self.status = Some(Status { code: Some(code.cast_signed()), signal: None });
        }
    }

    /// Always `None`, because the Job Object tracks the processes.
    pub fn next_look(&self) -> Option<Instant> {
        None
    }

    /// See [`next_look`](Self::next_look).
    pub fn track(&mut self, _: Instant) {}

    /// The ids and the programs of up to `most` that are alive. It is empty only if none is.
    pub fn survivors(&mut self, most: usize) -> Vec<(u32, String)> {
        self.reap();
        let mut members = self.object.members();
        // A process leaves the list a moment before or after it counts as ended.
        members.retain(|&id| id != self.id);
        members.extend(self.status.is_none().then_some(self.id));
        let name = |id| (id, processes::program_of(id).unwrap_or_else(|_| "a process".into()));
        members.into_iter().take(most).map(name).collect()
    }

    /// Signals all the job's processes. Ctrl-Break stands in for TERM. If that cannot be sent, they
    /// are killed.
    pub fn tell(&mut self, order: Order) {
        // SAFETY: it has no preconditions. The keeper shares the console, and lets the event pass.
        let send = || unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, self.id) } != 0;
        let ask = || self.has_own_group && send();
        if order == Order::Kill || order == Order::Terminate && !ask() {
            self.object.kill();
        }
    }
}

/// Rings when the job's main process exits, or the keeper is told to end.
pub struct Wakeups {
    bell: Stream,
    ringer: Arc<Stream>,
    terminate: Arc<AtomicBool>,
}

impl Wakeups {
    /// Installs the signal handlers.
    pub fn catch() -> io::Result<Self> {
        let ((bell, ringer), terminate) = (Stream::pair()?, Arc::<AtomicBool>::default());
        bell.set_nonblocking(true)?;
        let wakeups = Self { bell, ringer: ringer.into(), terminate: terminate.clone() };
        let all = [Signal::Interrupt, Signal::Quit, Signal::HangUp, Signal::Terminate];
        let (mut caught, ringer) = (signals::catch(&all, &Arc::default())?, wakeups.ringer.clone());
        // Ctrl-C and Ctrl-Break on its console are meant for the job.
        thread::Builder::new().spawn(move || {
            caught.find(|signal| matches!(signal, Signal::HangUp | Signal::Terminate));
            terminate.store(true, Relaxed);
            (&*ringer).write_all(b"!")
        })?;
        Ok(wakeups)
    }

    /// A stream that becomes readable when a wakeup has come.
    pub fn bell(&self) -> &Stream {
        &self.bell
    }

    /// Whether it has rung since this was last asked.
    pub fn any_came(&self) -> bool {
        (&self.bell).read(&mut [0; 256]).is_ok()
    }

    /// Whether the keeper was told to end.
    pub fn should_terminate(&self) -> bool {
        self.terminate.load(Relaxed)
    }
}
