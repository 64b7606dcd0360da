//! The shell that runs scripts.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

/// bash, which models expect, or else sh.
pub fn default_program() -> PathBuf {
    Some(Path::new("/bin/bash")).filter(|bash| bash.exists()).unwrap_or(Path::new("/bin/sh")).into()
}

/// The shell for a script in the config.
pub fn program_for_config() -> PathBuf {
    "/bin/sh".into()
}

/// The arguments with which `shell` runs a script, or why it cannot.
pub fn arguments(_shell: &Path, script: OsString) -> Result<Vec<OsString>, String> {
    Ok(vec!["-c".into(), script])
}

/// What a model must be told of the shell, if that is not what it expects.
pub fn remark(_shell: &Path) -> Option<String> {
    None
}
