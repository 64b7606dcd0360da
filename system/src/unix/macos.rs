//! What only macOS has: libproc and sysctl. This file is compiled, and has never been run, so it holds
//! nothing but the calls themselves.

use std::{
    ffi::{CString, c_char, c_int, c_void},
    fs::File,
    io,
    mem::MaybeUninit,
    os::{
        fd::{AsRawFd as _, OwnedFd},
        unix::{ffi::OsStrExt as _, net::UnixStream},
    },
    path::{Path, PathBuf},
    ptr,
    time::Duration,
};

use rustix::{
    net::{AddressFamily, RecvFlags, SendFlags, SocketType},
    process::Pid,
};

use crate::{DAEMON_NAME, KEEPER_NAME, Limits, Process};

pub(super) const NAME: &str = "macOS";
/// `sun_path` has 104 bytes.
pub(super) const MAX_SOCKET_PATH: usize = 103;
/// std sets `SO_NOSIGPIPE` on the socket instead.
pub(super) const NO_SIGPIPE: SendFlags = SendFlags::empty();
/// macOS has no such flag, so each descriptor is marked after it has arrived.
pub(super) const CLOSE_ON_EXEC: RecvFlags = RecvFlags::empty();
/// `kern.maxproc` is below this on every Mac.
const MAX_PIDS: usize = 100_000;

unsafe extern "C" {
    /// From `<libproc.h>`. It gives how many bytes of ids it has written.
    fn proc_listpidspath(
        kind: u32,
        kind_info: u32,
        path: *const c_char,
        flags: u32,
        buffer: *mut c_void,
        size: c_int,
    ) -> c_int;
}

pub(super) fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub(super) fn pinned(_: &Path) -> Option<PathBuf> {
    None
}

/// Does nothing. On macOS a process is recognised by its first argument.
pub(super) fn set_name(_: &str) -> io::Result<()> {
    Ok(())
}

pub(super) fn adopt_orphans() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn widen_pipe(_: &File, _: usize) {}

pub(super) fn set_aside(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}

pub(super) fn altered_signals() -> Option<u128> {
    None
}

pub(super) fn authority() -> String {
    use rustix::process::{getegid, geteuid, getgid, getgroups, getuid};
    format!("{:?}", (getuid(), geteuid(), getgid(), getegid(), getgroups()))
}

pub(super) fn new_socket() -> io::Result<OwnedFd> {
    let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
    rustix::net::sockopt::set_socket_nosigpipe(&socket, true)?;
    Ok(socket)
}

pub(super) fn await_exit(_: Pid, _: Option<Duration>) -> Option<bool> {
    None
}

/// An id that changes each time the machine starts.
pub fn boot_id() -> Option<String> {
    let (mut id, mut length) = ([0_u8; 64], 64);
    // SAFETY: the kernel writes at most `length` bytes to `id`.
    let outcome = unsafe {
        let (name, id) = (c"kern.bootsessionuuid".as_ptr(), id.as_mut_ptr().cast());
        libc::sysctlbyname(name, id, &raw mut length, ptr::null_mut(), 0)
    };
    (outcome == 0).then(|| String::from_utf8_lossy(&id[..length]).trim_end_matches('\0').into())
}

/// Whether processes can be listed. A sandbox can forbid that.
pub fn sees_own_processes() -> bool {
    let own = std::process::id().cast_signed();
    // SAFETY: with no buffer it only counts.
    info(own).is_some() && unsafe { libc::proc_listallpids(ptr::null_mut(), 0) } > 0
}

/// Always `None`, because macOS has no pid namespaces.
pub fn pid_namespace() -> Option<u64> {
    None
}

/// There are no pid namespaces.
pub fn inner_id(_: i32) -> Option<(u64, i32)> {
    None
}

/// Whether all processes are in sight.
pub fn can_see(_: Option<u64>) -> bool {
    sees_own_processes()
}

/// The process at the other end of a socket.
pub fn peer_of(socket: &UnixStream) -> Option<i32> {
    let (mut pid, mut size) = (0_i32, 4);
    // SAFETY: the kernel writes at most `size` bytes to `pid`.
    let outcome = unsafe {
        let pid = (&raw mut pid).cast();
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_LOCAL,
            libc::LOCAL_PEERPID,
            pid,
            &raw mut size,
        )
    };
    (outcome == 0).then_some(pid)
}

/// Reports no difference, because macOS does not let us read another process's sandbox or limits.
pub fn compare_with(_: Option<i32>) -> Result<Limits, String> {
    Ok(Limits::default())
}

pub(super) fn take_on(_: &Limits) -> io::Result<()> {
    Ok(())
}

/// The ids that `list` writes to a buffer of the given size in bytes. It gives how many there are.
fn pids(list: impl FnOnce(*mut c_void, c_int) -> c_int) -> Vec<i32> {
    let mut pids = vec![0; MAX_PIDS];
    let count = list(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as c_int);
    pids[..usize::try_from(count).unwrap_or(0).min(MAX_PIDS)].to_vec()
}

pub(crate) fn all_pids() -> Vec<i32> {
    // SAFETY: the kernel writes at most `size` bytes to `buffer`.
    pids(|buffer, size| unsafe { libc::proc_listallpids(buffer, size) })
}

pub(crate) fn children(pid: i32) -> Option<Vec<i32>> {
    // SAFETY: as in `all_pids`.
    Some(pids(|buffer, size| unsafe { libc::proc_listchildpids(pid, buffer, size) }))
}

pub(super) fn has_open(pid: i32, file: &Path) -> bool {
    const ALL_PIDS: u32 = 1;
    let Ok(path) = CString::new(file.as_os_str().as_bytes()) else { return false };
    // SAFETY: as in `all_pids`, and `path` outlives the call.
    let list =
        |buffer, size| unsafe { proc_listpidspath(ALL_PIDS, 0, path.as_ptr(), 0, buffer, size) };
    pids(|buffer, size| list(buffer, size) / 4).contains(&pid)
}

/// Always `false`. It is needed only for keepers of the first release, which ran on Linux alone.
pub fn has_path_open(_: i32, _: &str) -> bool {
    false
}

/// The file that this process's stdout goes to.
pub fn output_path() -> Option<PathBuf> {
    let path = rustix::fs::getpath(io::stdout()).ok()?;
    Some(super::files::os_string(path.into_bytes()).into())
}

/// It fails for a zombie.
fn info(pid: i32) -> Option<libc::proc_bsdinfo> {
    let (mut info, size) = (MaybeUninit::zeroed(), size_of::<libc::proc_bsdinfo>() as c_int);
    // SAFETY: the kernel writes at most `size` bytes to `info`, for which zeros are valid too.
    unsafe {
        let buffer: *mut libc::proc_bsdinfo = info.as_mut_ptr();
        let written = libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, buffer.cast(), size);
        (written == size).then(|| info.assume_init())
    }
}

/// The process with this id.
pub fn inspect(pid: i32) -> Option<Process> {
    let info = info(pid)?;
    // SAFETY: it has no preconditions.
    let session = unsafe { libc::getsid(pid) };
    let file_name: Vec<_> =
        info.pbi_comm.iter().map(|&it| it as u8).take_while(|&it| it != 0).collect();
    // Keepers and daemons lead their sessions.
    let first = (session == pid).then(|| arguments(pid).into_iter().next()).flatten();
    let own_name = first.filter(|it| [KEEPER_NAME, DAEMON_NAME].contains(&it.as_str()));
    Some(Process {
        pid,
        parent: info.pbi_ppid.cast_signed(),
        group: info.pbi_pgid.cast_signed(),
        session,
        started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        is_stopped: info.pbi_status == libc::SSTOP,
        is_dead: info.pbi_status == libc::SZOMB,
        name: own_name.unwrap_or_else(|| String::from_utf8_lossy(&file_name).into()),
    })
}

/// The arguments that a process was started with.
pub fn arguments(pid: i32) -> Vec<String> {
    super::own::split_start(&start_of(pid)).0
}

/// A process's environment. Apple's own programs hide theirs.
pub(crate) fn environment(pid: i32) -> Vec<String> {
    super::own::split_start(&start_of(pid)).1
}

fn start_of(pid: i32) -> Vec<u8> {
    /// `kern.argmax`.
    const MOST: usize = 1 << 20;
    let (mut name, mut bytes, mut length) =
        ([libc::CTL_KERN, libc::KERN_PROCARGS2, pid], vec![0_u8; MOST], MOST);
    // SAFETY: the kernel writes at most `length` bytes to `bytes`.
    let outcome = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            bytes.as_mut_ptr().cast(),
            &raw mut length,
            ptr::null_mut(),
            0,
        )
    };
    bytes.truncate(if outcome == 0 { length } else { 0 });
    bytes
}
