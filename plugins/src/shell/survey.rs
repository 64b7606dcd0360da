//! The checks before a launch that must be made where the job will run.

use std::{ffi::OsString, path::PathBuf};

use outlast_actors::OsText;
use outlast_system::files::canonical;
use serde::{Deserialize, Serialize};

use crate::watcher;

/// What to look up. If the caller has lent a nursery, that does the lookup, since the caller may
/// see other files and ports than the host.
#[derive(Serialize, Deserialize)]
pub(super) struct Survey {
    pub(super) directory: OsText,
    /// The caller's `PWD`.
    pub(super) pwd: Option<OsText>,
    pub(super) ready_port: Option<u16>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Findings {
    /// The job's directory, with symbolic links resolved.
    pub(super) directory: OsText,
    /// Whether the caller's `PWD` leads to that directory.
    pub(super) is_pwd_right: bool,
}

impl Survey {
    /// The findings for a directory that is known to be real, if nothing else needs looking up.
    pub(super) fn plain_findings(&self) -> Option<Findings> {
        let is_plain = self.ready_port.is_none() && self.pwd.iter().all(|it| *it == self.directory);
        let (directory, is_pwd_right) = (self.directory.clone(), self.pwd.is_some());
        is_plain.then_some(Findings { directory, is_pwd_right })
    }

    /// The findings, or why the job cannot run.
    pub(super) fn make(self) -> Result<Findings, String> {
        watcher::check_is_closed(self.ready_port)?;
        let wanted = PathBuf::from(OsString::from(self.directory));
        let refuse = |cause: &dyn std::fmt::Display| {
            format!("cannot run in the directory {}: {cause}", wanted.display())
        };
        let found = canonical(&wanted).map_err(|cause| refuse(&cause))?;
        if !found.is_dir() {
            return Err(refuse(&"it is not a directory"));
        }
        let pwd = self.pwd.and_then(|pwd| canonical(OsString::from(pwd)).ok());
        Ok(Findings {
            is_pwd_right: pwd.as_ref() == Some(&found),
            directory: found.into_os_string().into(),
        })
    }
}
