//! Starting programs on Linux from a child that shares this process's memory, as after `vfork`.
//!
//! A forked child would have to copy and then drop a whole address space. std avoids that only if
//! it need not search a `PATH`, and then glibc before 2.38 spends over a hundred system calls on
//! signals. Either would be a noticeable part of a short job.

use std::{
    env,
    ffi::{CString, OsStr, c_char, c_int, c_void},
    fs::File,
    io::{self, Read as _},
    mem::MaybeUninit,
    os::unix::ffi::OsStrExt as _,
    path::{Path, PathBuf},
    ptr,
};

use rustix::{
    fs::{Access, access},
    process::{self, Pid, WaitOptions},
    stdio,
};

use super::{own, start::Start};

/// A child needs a small part of this, and only that part is ever touched.
const STACK_BYTES: usize = 64 << 10;

/// Runs a program in a process group of its own, and gives its id. If the program is not plainly a
/// binary, or does not start, nothing has run and this gives `None`.
///
/// Call it only where every signal handler may safely run in that child too.
pub(super) fn child(start: &Start) -> Option<i32> {
    let prepare = || {
        own::restore_signals_for_program();
        Ok(process::setpgid(None, None)?)
    };
    spawn(start, &find_binary(start)?, prepare).ok().map(Pid::as_raw_pid)
}

/// The file that the program's name stands for on its own `PATH`, if that is a binary. It is checked
/// beforehand, because an emulator such as QEMU would hide the child's failure.
fn find_binary(Start { name, command, .. }: &Start) -> Option<PathBuf> {
    let found = if name.as_bytes().contains(&b'/') {
        name.into()
    } else {
        let search_path = command.get_envs().find(|&(variable, _)| variable == "PATH")?.1?;
        let mut files = env::split_paths(search_path).map(|directory| directory.join(name));
        files.find(|file| access(file, Access::EXEC_OK).is_ok())?
    };
    let (found, mut magic) = (Some(found).filter(|it| it.is_file())?, [0; 4]);
    File::open(&found).and_then(|mut file| file.read_exact(&mut magic)).ok()?;
    (magic == *b"\x7fELF").then_some(found)
}

/// Runs the binary `file` outside this process's tree and group, with every signal blocked. That
/// takes a go-between, which starts it and exits.
///
/// If the kernel can, it closes every descriptor above stderr for the program, which is then given
/// the argument `if_bare`.
pub(super) fn orphan(mut start: Start, file: &Path, if_bare: &str) -> io::Result<()> {
    // SAFETY: no descriptor has that number.
    let can_close = unsafe { close_from(u32::MAX) }.is_ok();
    start.command.args(can_close.then_some(if_bare));
    let go_between = in_shared_memory(|| {
        process::setpgid(None, None)?;
        // SAFETY: the child has descriptors of its own, and uses none before it runs the program.
        spawn(&start, file, || if can_close { unsafe { close_from(3) } } else { Ok(()) }).map(drop)
    });
    go_between.map(reap)
}

/// Closes every descriptor from `first` on, none of which may be used again. It needs Linux 5.9.
unsafe fn close_from(first: u32) -> io::Result<()> {
    // SAFETY: it takes only numbers.
    match unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn spawn(start: &Start, file: &Path, prepare: impl Fn() -> io::Result<()>) -> io::Result<Pid> {
    let Start { name, command, streams: [input, output, errors] } = start;
    let arguments = [name.as_os_str()].into_iter().chain(command.get_args());
    let arguments = Words::of(arguments.map(OsStr::as_bytes))?;
    let variables = command.get_envs().filter_map(|(name, value)| Some([name, value?]));
    let variables = Words::of(variables.map(|pair| pair.map(OsStr::as_bytes).join(&b'=')))?;
    let file = CString::new(file.as_os_str().as_bytes())?;
    in_shared_memory(|| {
        stdio::dup2_stdin(input)?;
        stdio::dup2_stdout(output)?;
        stdio::dup2_stderr(errors)?;
        prepare()?;
        // SAFETY: all three are C strings or lists of them, and live until this returns.
        unsafe { libc::execve(file.as_ptr(), arguments.list.as_ptr(), variables.list.as_ptr()) };
        Err(io::Error::last_os_error())
    })
}

/// C strings, and a list of pointers to them that ends with a null.
struct Words {
    list: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Words {
    fn of(words: impl Iterator<Item = impl Into<Vec<u8>>>) -> io::Result<Self> {
        let owned: Vec<_> = words.map(CString::new).collect::<Result<_, _>>()?;
        let list = owned.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { list, _owned: owned })
    }
}

/// Does `work` in a new child, with every signal blocked. This thread sleeps until the child has
/// become another program or has exited. If `work` fails, the child is reaped.
fn in_shared_memory(mut work: impl FnMut() -> io::Result<()>) -> io::Result<Pid> {
    extern "C" fn enter(step: *mut c_void) -> c_int {
        // SAFETY: the parent lends its `step` for as long as this runs.
        unsafe { (*step.cast::<&mut dyn FnMut() -> c_int>())() }
    }
    let mut outcome = Ok(());
    let mut step: &mut dyn FnMut() -> c_int = &mut || {
        outcome = work();
        // Under an emulator that shares no memory, this is all that is seen of a failure.
        if outcome.is_ok() { 0 } else { 126 }
    };
    // `u128` gives the alignment that a stack needs.
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    let (top, step) = (stack.as_mut_ptr_range().end.cast(), (&raw mut step).cast());
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this thread sleeps while the child runs, so that acts as this thread would: it may use
    // `step`, the allocator and the thread's own variables. `stack` outlives it.
    let pid = with_signals_blocked(|| match unsafe { libc::clone(enter, top, flags, step) } {
        pid @ 1.. => Pid::from_raw(pid).ok_or(io::ErrorKind::Other.into()),
        _ => Err(io::Error::last_os_error()),
    })?;
    outcome.map(|()| pid).inspect_err(|_| reap(pid))
}

fn reap(child: Pid) {
    let _ = rustix::io::retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()));
}

fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all` before it is read, and `before` is only written.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let outcome = work();
    // SAFETY: the call above has initialised `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    outcome
}
