//! Windows 10 and later.

pub mod console;
pub mod daemon;
pub mod files;
pub mod group;
pub mod job;
mod job_object;
pub mod keeper;
mod launch;
mod pipe;
pub mod processes;
mod security;
pub mod shell;
pub mod signals;
pub mod transport;

use std::{
    ffi::OsStr,
    io,
    os::windows::{
        ffi::OsStrExt as _,
        io::{FromRawHandle as _, OwnedHandle},
    },
};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};

use crate::Abilities;

/// The system's name, as users see it.
pub const NAME: &str = "Windows";
/// The features that this system has.
pub const CAN: Abilities = Abilities {
    lend_keepers: false,
    leave_orphans: false,
    rename_what_is_open: false,
    count_on_sh: false,
};

/// The outcome of a call that gives zero when it fails.
fn check(outcome: i32) -> io::Result<()> {
    if outcome == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Takes the handle that a call has just given, or its error.
///
/// # Safety
/// Nothing else may close the handle.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is valid, and the caller gives it up.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Text as the system takes it, with a NUL at its end.
fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

fn unsupported(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("{what} is not supported on Windows"))
}
