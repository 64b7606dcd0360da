//! Comparing another process's sandbox and limits with this one's, and taking those limits on.

use std::{
    fs, io,
    path::PathBuf,
    ptr,
    sync::{OnceLock, atomic::Ordering},
};

use rustix::{
    process::{Pid, getpriority_process, setpriority_process},
    thread::{CpuSet, sched_getaffinity, sched_setaffinity},
};

use super::{daemon::IS_DAEMON, files::identity, native};
use crate::{Identity, Limits, ResourceLimit};

/// The namespaces that make a sandbox, which a running process cannot be moved into. Each has its
/// name in /proc, and the words that describe a difference.
const NAMESPACES: [(&str, &str); 4] = [
    ("mnt", "other mounts"),
    ("net", "another network"),
    ("pid", "another pid namespace"),
    ("user", "another user namespace"),
];
/// Linux numbers its resource limits from 0.
const RESOURCES: u32 = 16;

/// Returns the limits of the process `pid` that differ from ours. If its sandbox differs, the error
/// says how.
pub fn compare_with(pid: Option<i32>) -> Result<Limits, String> {
    let pid = pid.and_then(Pid::from_raw).filter(|_| native::sees_own_processes());
    let pid = pid.ok_or("another pid namespace")?;
    compare_sandboxes(pid)
        .and_then(|difference| {
            difference.map_or_else(|| limits(pid).map(Ok), |it| Ok(Err(it.into())))
        })
        .unwrap_or_else(|cause| {
            Err(format!("a sandbox that cannot be read ({cause}), and so may have other mounts"))
        })
}

fn compare_sandboxes(pid: Pid) -> io::Result<Option<&'static str>> {
    static DAEMONS: OnceLock<Sandbox> = OnceLock::new();
    let ours = DAEMONS.get().cloned().map_or_else(|| Sandbox::of("self"), Ok)?;
    if IS_DAEMON.load(Ordering::Relaxed) {
        DAEMONS.get_or_init(|| ours.clone());
    }
    Ok(ours.difference_from(&Sandbox::of(&pid.as_raw_pid().to_string())?))
}

#[derive(Clone)]
struct Sandbox {
    /// The names of its [`NAMESPACES`]. A kernel can be built without a kind of namespace.
    namespaces: Vec<Option<PathBuf>>,
    root: Identity,
    filters: [Option<String>; 3],
}

impl Sandbox {
    /// Reads it from the process's directory in /proc.
    fn of(process: &str) -> io::Result<Self> {
        // A link names its namespace. Following it would make the kernel set up an inode.
        let name = |(kind, _): &_| match fs::read_link(format!("/proc/{process}/ns/{kind}")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            link => link.map(Some),
        };
        let namespaces = NAMESPACES.iter().map(name).collect::<io::Result<_>>()?;
        let root = identity(format!("/proc/{process}/root").as_ref())?;
        let status = native::read_text(format!("/proc/{process}/status"))?;
        let filters = ["NoNewPrivs:", "Seccomp:", "Seccomp_filters:"];
        let filters = filters.map(|name| native::field(&status, name).map(Into::into));
        Ok(Self { namespaces, root, filters })
    }

    fn difference_from(&self, other: &Self) -> Option<&'static str> {
        let mut pairs = self.namespaces.iter().zip(&other.namespaces);
        let namespace = pairs.position(|(ours, theirs)| ours != theirs).map(|at| NAMESPACES[at].1);
        namespace
            .or((self.root != other.root).then_some("another root directory"))
            .or((self.filters != other.filters).then_some("other restrictions"))
    }
}

fn limits(pid: Pid) -> io::Result<Limits> {
    let (nice, cpus) = (getpriority_process(Some(pid))?, sched_getaffinity(Some(pid))?);
    let mut resources = Vec::new();
    for resource in 0..RESOURCES {
        let (ours, theirs) =
            (resource_limit(0, resource)?, resource_limit(pid.as_raw_pid(), resource)?);
        // The soft limit on open files is not compared: the daemon raises its own, and the caller
        // reports the job's separately.
        let is_same = ours.hard == theirs.hard
            && (ours.soft == theirs.soft || u64::from(resource) == libc::RLIMIT_NOFILE as u64);
        resources.extend((!is_same).then_some(theirs));
    }
    let listed = || (0..CpuSet::MAX_CPU).filter(|&cpu| cpus.is_set(cpu)).collect();
    Ok(Limits {
        nice: Some(nice).filter(|&nice| getpriority_process(None) != Ok(nice)),
        cpus: (sched_getaffinity(None)? != cpus).then(listed),
        resources,
    })
}

fn resource_limit(pid: i32, resource: u32) -> io::Result<ResourceLimit> {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: with no new limit it only fills in `limit`.
    match unsafe { libc::prlimit64(pid, resource as _, ptr::null(), &raw mut limit) } {
        0 => Ok(ResourceLimit { resource, soft: limit.rlim_cur, hard: limit.rlim_max }),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Gives this process these limits. Only root can loosen a hard limit or raise a priority.
pub(super) fn take_on(limits: &Limits) -> io::Result<()> {
    for &ResourceLimit { resource, soft, hard } in &limits.resources {
        let limit = libc::rlimit64 { rlim_cur: soft, rlim_max: hard };
        // SAFETY: it only reads `limit`.
        if unsafe { libc::prlimit64(0, resource as _, &raw const limit, ptr::null_mut()) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    if let Some(cpus) = &limits.cpus {
        let mut set = CpuSet::new();
        cpus.iter().for_each(|&cpu| set.set(cpu));
        sched_setaffinity(None, &set)?;
    }
    limits.nice.map_or(Ok(()), |nice| Ok(setpriority_process(None, nice)?))
}
