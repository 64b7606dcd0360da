//! This process's own descriptors, signals and limits.

use std::{
    fs::{self, File},
    io,
    mem::MaybeUninit,
    os::fd::{AsFd as _, OwnedFd},
    sync::OnceLock,
};

use rustix::{
    fs::Mode,
    process::{self, Resource, Rlimit},
};

static ORIGINAL_OPEN_FILES: OnceLock<Option<u64>> = OnceLock::new();

/// Closes every descriptor above stderr that this process was started with.
///
/// Those that it has opened itself, such as an async runtime's, are left to their owners. They are
/// told apart by being close-on-exec, which no inherited descriptor can be.
pub(super) fn close_inherited() {
    let listing = fs::read_dir("/proc/self/fd").or_else(|_| fs::read_dir("/dev/fd"));
    let entries = listing.into_iter().flatten().flatten();
    let open: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: Rust opens every descriptor close-on-exec, so nothing here owns one with no flag.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
}

/// Takes stdin as a descriptor that no program inherits, and puts /dev/null in its place.
pub(super) fn take_stdin() -> io::Result<OwnedFd> {
    let taken = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(taken)
}

/// As [`take_stdin`], for stdout and stderr.
pub(super) fn take_outputs() -> io::Result<[OwnedFd; 2]> {
    let taken =
        [io::stdout().as_fd().try_clone_to_owned()?, io::stderr().as_fd().try_clone_to_owned()?];
    let nowhere = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&nowhere)?;
    rustix::stdio::dup2_stderr(&nowhere)?;
    Ok(taken)
}

pub(super) enum Forked {
    Parent,
    Child,
}

/// Call it only in a process whose other threads, if it has any, are an idle runtime's. If it has,
/// the child must start no thread, and must end with [`exit_at_once`].
pub(super) fn fork() -> io::Result<Forked> {
    // SAFETY: such threads share nothing with a keeper but the allocator, which libc keeps whole across
    // a fork, and the records of threads, which the child does not touch.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(Forked::Child),
        _ => Ok(Forked::Parent),
    }
}

/// Exits without the clean-up of Rust and of libc, which after a fork could wait for a lock that a
/// thread of the parent held.
pub(super) fn exit_at_once(code: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(code) }
}

/// Has the kernel reap each child as it exits. A child that catches SIGCHLD undoes this for its own.
pub(super) fn leave_no_zombies() {
    // SAFETY: no handler is involved.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Undoes whatever the parent ignored or blocked. An ignored SIGCHLD would lose every exit code.
///
/// If it is known which signals are `altered`, with signal 1 as the lowest bit, only those are reset.
pub(super) fn reset_signals(altered: Option<u128>) {
    let altered = altered.unwrap_or(u128::MAX);
    for signal in (1..=64).filter(|signal| altered >> (signal - 1) & 1 == 1) {
        // SAFETY: no handler is involved, and a number that cannot be set only gives an error.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    // Rust ignores SIGPIPE too, but only from `main` on. It restores it in children.
    // SAFETY: no handler is involved.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    unblock_signals();
}

/// Gives this process the signals that a program expects to start with, once they have been
/// [reset](reset_signals).
#[cfg(target_os = "linux")]
pub(super) fn restore_signals_for_program() {
    // SAFETY: no handler is involved.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    unblock_signals();
}

fn unblock_signals() {
    let mut none = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before `sigprocmask` reads it.
    unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
    }
}

/// Runs a program's work and exits with its code, if that can be done before `main`. Otherwise it
/// returns at once.
///
/// That skips the start-up of Rust's runtime, which reads /proc to prepare its message about a stack
/// overflow. Only glibc gives a program its arguments so early.
pub fn run_before_main(work: fn() -> u8) {
    // If a standard stream is closed, the runtime is needed to put /dev/null in its place.
    // SAFETY: it only asks about a number.
    let is_open = |stream| unsafe { libc::fcntl(stream, libc::F_GETFD) } != -1;
    if cfg!(target_env = "gnu") && (0..=2).all(is_open) {
        // SAFETY: no handler is involved.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        std::process::exit(std::panic::catch_unwind(work).map_or(101, i32::from));
    }
}

/// Has all threads share one heap. glibc would set one up for each, which a verb's threads are too
/// short-lived to gain from.
pub fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a number.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// The umask. Reading it changes it for an instant, so call this before other threads create files.
pub fn umask() -> u32 {
    let mask = set_umask(0o077);
    set_umask(mask);
    mask
}

/// Makes the files that this process creates from now on private. Returns the previous umask.
pub fn keep_private() -> u32 {
    set_umask(0o077)
}

/// Returns the previous mask.
#[allow(clippy::useless_conversion, reason = "a mode is 16 bits on some Unixes")]
pub(super) fn set_umask(mask: u32) -> u32 {
    process::umask(Mode::from_bits_truncate(mask as _)).bits().into()
}

/// The soft limit on open files.
pub fn open_files() -> Option<u64> {
    process::getrlimit(Resource::Nofile).current
}

/// Sets the soft limit, as near to `limit` as the hard one allows.
pub(super) fn set_open_files(limit: u64) {
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    let set = |limit: u64| {
        let current = Some(limit.min(maximum.unwrap_or(u64::MAX)));
        process::setrlimit(Resource::Nofile, Rlimit { current, maximum })
    };
    // macOS has no hard limit, and may refuse more than `OPEN_MAX` all the same.
    let _ = set(limit).or_else(|_| set(limit.min(10_240)));
}

/// Raises the limit on open files, because each running job takes one of the host's descriptors.
/// Jobs still get the original limit, since programs that use `select` break on a higher one.
pub(super) fn raise_open_files() {
    ORIGINAL_OPEN_FILES.get_or_init(open_files);
    set_open_files(1 << 20);
}

/// The soft limit on open files, as it was before the daemon raised it.
pub fn original_open_files() -> Option<u64> {
    ORIGINAL_OPEN_FILES.get().copied().flatten()
}

/// The arguments and the environment in what macOS gives for `KERN_PROCARGS2`: the count of arguments,
/// the program's path, padding, and then all the words.
#[cfg(any(target_os = "macos", test))]
pub(super) fn split_start(bytes: &[u8]) -> (Vec<String>, Vec<String>) {
    let Some((count, rest)) = bytes.split_first_chunk() else { return Default::default() };
    let words = rest.split(|&byte| byte == 0).skip(1).skip_while(|word| word.is_empty());
    let mut words = words.map(|word| String::from_utf8_lossy(word).into_owned());
    let arguments = words.by_ref().take(u32::from_ne_bytes(*count) as usize).collect();
    (arguments, words.take_while(|word| !word.is_empty()).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_start_is_split_by_its_count_of_arguments_though_one_is_empty() {
        let words = b"/bin/sh\0\0\0sh\0\0A=no\0B=yes\0\0\0apple=1\0";
        let (arguments, environment) =
            super::split_start(&[&3_u32.to_ne_bytes()[..], words].concat());
        assert_eq!(
            (arguments.join("|"), environment.join("|")),
            ("sh||A=no".into(), "B=yes".into())
        );
        assert_eq!(super::split_start(b""), Default::default());
    }
}
