//! What only Linux has: subreapers, process names and /proc.

use std::{
    ffi::CString,
    fs::{self, File},
    io::{self, Read as _},
    os::{
        fd::{AsRawFd as _, IntoRawFd as _, OwnedFd},
        unix::{fs::MetadataExt as _, net::UnixStream},
    },
    path::{Path, PathBuf},
    sync::{OnceLock, atomic::Ordering},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::FallocateFlags,
    net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType},
    process::{Pid, PidfdFlags, pidfd_open},
};

pub use super::limits::compare_with;
pub(super) use super::limits::take_on;
use super::{daemon::IS_DAEMON, files::identity};
use crate::Process;

pub(super) const NAME: &str = "Linux";
/// `sun_path` has 108 bytes.
pub(super) const MAX_SOCKET_PATH: usize = 107;
pub(super) const NO_SIGPIPE: SendFlags = SendFlags::NOSIGNAL;
pub(super) const CLOSE_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;

/// The text of a file in /proc. `fs::read` would take it in many small steps, since it has no size.
pub(super) fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(2048);
    File::open(path)?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// This program, even after its file has been replaced.
pub(super) fn own_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub(super) fn set_name(name: &str) -> io::Result<()> {
    Ok(rustix::thread::set_name(&CString::new(name)?)?)
}

/// Makes every orphan below this process its child, even one that called `setsid`.
pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// Errors are ignored, since a narrow pipe is only slower.
pub(super) fn widen_pipe(pipe: &File, bytes: usize) {
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, bytes);
}

pub(super) fn set_aside(file: &File, bytes: u64) -> io::Result<()> {
    let length = file.metadata()?.len();
    if bytes > 0 && rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, length, bytes).is_ok() {
        return Ok(());
    }
    // Free the reserved space. Do so after a failure too, which may have filled the disk.
    file.set_len(length)
}

/// The credentials, restrictions and umask that a child of this thread would inherit.
/// It is empty in a process where they never change.
pub(super) fn authority() -> String {
    if IS_DAEMON.load(Ordering::Relaxed) {
        return String::new();
    }
    let fields = ["Umask", "Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp"];
    let status = read_text("/proc/thread-self/status").unwrap_or_default();
    status.lines().filter(|line| fields.iter().any(|field| line.starts_with(field))).collect()
}

pub(super) fn pinned(program: &Path) -> Option<PathBuf> {
    Some(format!("/proc/self/fd/{}", File::open(program).ok()?.into_raw_fd()).into())
}

pub(super) fn new_socket() -> io::Result<OwnedFd> {
    Ok(rustix::net::socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    )?)
}

/// Whether the process exits within `limit`. `None` if this kernel cannot tell.
pub(super) fn await_exit(pid: Pid, limit: Option<Duration>) -> Option<bool> {
    let process = pidfd_open(pid, PidfdFlags::empty()).ok()?;
    let limit = limit.and_then(|limit| limit.try_into().ok());
    let watch = || poll(&mut [PollFd::new(&process, PollFlags::IN)], limit.as_ref());
    rustix::io::retry_on_intr(watch).ok().map(|ready| ready > 0)
}

/// An id that changes each time the machine starts.
pub fn boot_id() -> Option<String> {
    static KEPT: OnceLock<String> = OnceLock::new();
    once_found(&KEPT, || Some(read_text("/proc/sys/kernel/random/boot_id").ok()?.trim().into()))
}

/// Looks up a fact that never changes. Only a success is kept, since a read can fail for want of a
/// descriptor.
fn once_found<T: Clone>(kept: &OnceLock<T>, find: impl Fn() -> Option<T>) -> Option<T> {
    kept.get().cloned().or_else(|| find().map(|found| kept.get_or_init(|| found).clone()))
}

/// This process's status, as it was when it was first read.
fn first_status() -> Option<&'static str> {
    static KEPT: OnceLock<&str> = OnceLock::new();
    once_found(&KEPT, || read_text("/proc/self/status").ok().map(|text| &*text.leak()))
}

/// The value of a line of a status, which is not its first.
pub(super) fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    Some(status.split_once(&format!("\n{name}"))?.1.lines().next()?.trim())
}

/// The signals that this process ignores or catches as it starts, with signal 1 as the lowest bit.
pub(super) fn altered_signals() -> Option<u128> {
    let mask = |name| u128::from_str_radix(field(first_status()?, name)?, 16).ok();
    Some(mask("SigIgn:")? | mask("SigCgt:")?)
}

/// Whether /proc is mounted, and belongs to this process's pid namespace. With the pids of another
/// namespace, we would signal the wrong processes.
pub fn sees_own_processes() -> bool {
    // With one id, the namespace of /proc is this process's own.
    first_status().and_then(inner_ids).is_some_and(|ids| ids.len() == 1)
}

/// A process's ids, from the pid namespace of /proc down to its own.
fn inner_ids(status: &str) -> Option<Vec<i32>> {
    field(status, "NSpid:")?.split_whitespace().map(|id| id.parse().ok()).collect()
}

/// This process's pid namespace.
pub fn pid_namespace() -> Option<u64> {
    static KEPT: OnceLock<u64> = OnceLock::new();
    once_found(&KEPT, || fs::metadata("/proc/self/ns/pid").ok().map(|namespace| namespace.ino()))
}

/// The pid namespace of a process, and its id there.
pub fn inner_id(pid: i32) -> Option<(u64, i32)> {
    let id = inner_ids(&read_text(format!("/proc/{pid}/status")).ok()?)?.pop()?;
    Some((fs::metadata(format!("/proc/{pid}/ns/pid")).ok()?.ino(), id))
}

/// Whether every process of that pid namespace is surely in /proc. `None` stands for our own.
pub fn can_see(namespace: Option<u64>) -> bool {
    /// The kernel gives this number to the first namespace, which holds all the others.
    const FIRST: u64 = 0xEFFF_FFFC;
    let ours = pid_namespace();
    sees_own_processes() && (namespace.is_none() || ours == namespace || ours == Some(FIRST))
}

/// The process at the other end of a socket.
pub fn peer_of(socket: &UnixStream) -> Option<i32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // Not through rustix, whose type cannot hold the 0 that stands for a process out of sight.
    // SAFETY: the kernel writes at most `size` bytes to `peer`.
    let outcome = unsafe {
        let peer = (&raw mut peer).cast();
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            peer,
            &raw mut size,
        )
    };
    (outcome == 0).then_some(peer.pid)
}

pub(crate) fn all_pids() -> Vec<i32> {
    let entries =
        fs::read_dir("/proc").into_iter().filter(|_| sees_own_processes()).flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The children of all a process's threads, or `None` if this kernel does not list them.
pub(crate) fn children(pid: i32) -> Option<Vec<i32>> {
    fs::metadata("/proc/thread-self/children").ok()?;
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut children = Vec::new();
    for thread in threads {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(list.split_whitespace().filter_map(|child| child.parse::<i32>().ok()));
    }
    Some(children)
}

/// The process with this id.
pub fn inspect(pid: i32) -> Option<Process> {
    let stat = read_text(format!("/proc/{pid}/stat")).ok()?;
    // The name may itself hold spaces and brackets. proc_pid_stat(5) numbers the fields from 1.
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let field = |number: usize| rest.split_whitespace().nth(number - 3);
    Some(Process {
        pid,
        name: name.into(),
        // A zombie's other threads may still run.
        is_dead: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
        is_stopped: field(3)? == "T",
        parent: field(4)?.parse().ok()?,
        group: field(5)?.parse().ok()?,
        session: field(6)?.parse().ok()?,
        started: field(22)?.parse().ok()?,
    })
}

/// The paths in /proc of a process's descriptors.
fn descriptors(pid: i32) -> Vec<PathBuf> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter();
    entries.flatten().flatten().map(|entry| entry.path()).collect()
}

/// The NUL-separated words of a process's `cmdline` or `environ`.
fn words(pid: i32, file: &str) -> Vec<String> {
    let text = read_text(format!("/proc/{pid}/{file}")).unwrap_or_default();
    text.split_terminator('\0').map(Into::into).collect()
}

/// The arguments that a process was started with.
pub fn arguments(pid: i32) -> Vec<String> {
    words(pid, "cmdline")
}

pub(crate) fn environment(pid: i32) -> Vec<String> {
    words(pid, "environ")
}

pub(super) fn has_open(pid: i32, file: &Path) -> bool {
    let is_it =
        |file| descriptors(pid).iter().any(|open| identity(open).is_ok_and(|it| it == file));
    identity(file).is_ok_and(is_it)
}

/// Whether a process has a file open whose path has this part.
pub fn has_path_open(pid: i32, part: &str) -> bool {
    let mut open = descriptors(pid).into_iter().filter_map(|it| fs::read_link(it).ok());
    open.any(|path| path.to_string_lossy().contains(part))
}

/// The file that this process's stdout goes to.
pub fn output_path() -> Option<PathBuf> {
    fs::read_link("/proc/self/fd/1").ok()
}
