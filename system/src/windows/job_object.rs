//! A Job Object: a set of processes that none of them can leave by accident.

use std::{
    io,
    os::windows::io::{AsRawHandle as _, OwnedHandle, RawHandle},
    ptr,
};

use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject, TerminateJobObject,
};

use super::{check, own};

pub(super) struct JobObject(pub(super) OwnedHandle);

impl JobObject {
    /// With `is_tied`, its processes die when this is dropped or this process dies. A process may
    /// ask to leave it, as a daemon that a job starts does.
    pub(super) fn new(is_tied: bool) -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        let tie = if is_tied { JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE } else { 0 };
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_BREAKAWAY_OK | tie;
        // SAFETY: a new handle is ours, and `limits` is of the size and the class that are given.
        unsafe {
            let job = own(CreateJobObjectW(ptr::null(), ptr::null()))?;
            let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
            check(SetInformationJobObject(
                job.as_raw_handle(),
                class,
                (&raw const limits).cast(),
                size,
            ))?;
            Ok(Self(job))
        }
    }

    pub(super) fn add(&self, process: RawHandle) -> io::Result<()> {
        // SAFETY: a handle that is not open only gives an error.
        check(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process) })
    }

    /// The ids of some of its processes. It is empty only if there are none.
    pub(super) fn members(&self) -> Vec<u32> {
        #[repr(C)]
        struct List {
            assigned: u32,
            listed: u32,
            ids: [usize; 64],
        }
        let mut list = List { assigned: 0, listed: 0, ids: [0; 64] };
        // SAFETY: `list` begins as the class's structure does. With too little room the call fails, and
        // still lists those that fit.
        unsafe {
            let (job, class, size) =
                (self.0.as_raw_handle(), JobObjectBasicProcessIdList, size_of::<List>());
            QueryInformationJobObject(
                job,
                class,
                (&raw mut list).cast(),
                size as u32,
                ptr::null_mut(),
            );
        }
        let count = list.listed.max(list.assigned.min(1));
        list.ids.iter().take(count as usize).map(|&id| id as u32).collect()
    }

    pub(super) fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }
}
