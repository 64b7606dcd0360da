//! Looking at other processes.
//!
//! A Job Object knows a job's processes and ends them with their keeper. So nothing here has to search
//! for them, and the functions for that find none.

use std::{
    ffi::OsStr,
    io,
    os::windows::io::{AsRawHandle as _, OwnedHandle},
    path::{Path, PathBuf},
    time::Duration,
};

use windows_sys::Win32::{
    Foundation::WAIT_TIMEOUT,
    System::{
        Diagnostics::ToolHelp::{
            CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW,
            TH32CS_SNAPPROCESS,
        },
        Threading::{
            GetCurrentProcess, INFINITE, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
            PROCESS_SYNCHRONIZE, QueryFullProcessImageNameW, TerminateProcess, WaitForSingleObject,
        },
    },
};

use super::{check, own, security::Standing, transport::Stream};
use crate::{Limits, Order, Process};

pub(super) fn open(pid: u32, rights: u32) -> io::Result<OwnedHandle> {
    // SAFETY: a new handle is ours.
    unsafe { own(OpenProcess(rights, 0, pid)) }
}

/// The path of a process's program.
pub(super) fn program_of(pid: u32) -> io::Result<String> {
    let (process, mut name) = (open(pid, PROCESS_QUERY_LIMITED_INFORMATION)?, [0; 1024]);
    let mut length = name.len() as u32;
    // SAFETY: at most `length` units are written.
    check(unsafe {
        QueryFullProcessImageNameW(process.as_raw_handle(), 0, name.as_mut_ptr(), &raw mut length)
    })?;
    Ok(String::from_utf16_lossy(&name[..length as usize]))
}

/// The limits of the process `pid` that differ from ours, or else how its rights do.
pub fn compare_with(pid: Option<i32>) -> Result<Limits, String> {
    let theirs = pid.and_then(|pid| Standing::of(pid.cast_unsigned()).ok());
    match (theirs, Standing::own()) {
        (Some(theirs), Ok(ours)) if theirs == ours => Ok(Limits::default()),
        (Some(theirs), Ok(ours)) if theirs.level != ours.level => {
            Err("another integrity level".into())
        }
        _ => Err("other rights".into()),
    }
}

/// Ends this process as a crash would.
pub fn kill_self() {
    // SAFETY: it has no preconditions.
    unsafe { TerminateProcess(GetCurrentProcess(), 137) };
}

/// The process that started this one, or that started the `outlast` which handed over to it.
pub fn parent_id() -> u32 {
    let mut entry =
        PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    // SAFETY: a new handle is ours, and only `entry` is written.
    let parent = unsafe {
        let Ok(all) = own(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0)) else { return 0 };
        let mut has_more = Process32FirstW(all.as_raw_handle(), &raw mut entry) != 0;
        while has_more && entry.th32ProcessID != std::process::id() {
            has_more = Process32NextW(all.as_raw_handle(), &raw mut entry) != 0;
        }
        if has_more { entry.th32ParentProcessID } else { 0 }
    };
    super::daemon::first_parent(parent).unwrap_or(parent)
}

/// Whether a process exits within `limit`, or has already. With no limit, this returns only then.
pub fn exits_within(pid: u32, limit: Option<Duration>) -> bool {
    let Ok(process) = open(pid, PROCESS_SYNCHRONIZE) else { return true };
    let limit = limit.and_then(|it| it.as_millis().try_into().ok()).unwrap_or(INFINITE);
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(process.as_raw_handle(), limit) != WAIT_TIMEOUT }
}

/// Whether two names are those of one environment variable.
pub fn is_same_variable(one: &OsStr, other: &OsStr) -> bool {
    one.eq_ignore_ascii_case(other)
}

/// Defines functions that make sense only on Unix. Each returns a fixed value that means "none".
macro_rules! unix_only {
    ($($visibility:vis fn $name:ident($($kind:ty),*) -> $answer:ty;)*) => {$(
        /// Windows has no such thing, or no need of it.
        $visibility fn $name($(_: $kind),*) -> $answer {
            Default::default()
        }
    )*};
}

unix_only! {
    pub(crate) fn all_pids() -> Vec<i32>;
    pub(crate) fn children(i32) -> Option<Vec<i32>>;
    pub(crate) fn environment(i32) -> Vec<String>;
    pub fn arguments(i32) -> Vec<String>;
    pub fn boot_id() -> Option<String>;
    pub fn can_see(Option<u64>) -> bool;
    pub fn has_open(i32, &Path) -> bool;
    pub fn has_path_open(i32, &str) -> bool;
    pub fn inner_id(i32) -> Option<(u64, i32)>;
    pub fn inspect(i32) -> Option<Process>;
    pub fn keep_private() -> u32;
    pub fn open_files() -> Option<u64>;
    pub fn original_open_files() -> Option<u64>;
    pub fn output_path() -> Option<PathBuf>;
    pub fn peer_of(&Stream) -> Option<i32>;
    pub fn run_before_main(fn() -> u8) -> ();
    pub fn share_one_heap() -> ();
    pub fn pid_namespace() -> Option<u64>;
    pub fn sees_own_processes() -> bool;
    pub fn tell(i32, Order) -> ();
    pub fn umask() -> u32;
}
