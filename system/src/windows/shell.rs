//! The shell that runs scripts: Git Bash, PowerShell or cmd.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

/// By itself, PowerShell exits with 1 whatever the code of the program that failed.
const PASS_ON_CODE: &str = "\nif (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }";

/// Git Bash, which models expect, or else PowerShell 7, or else cmd. The `bash` on `PATH` may be WSL's.
pub fn default_program() -> PathBuf {
    let git = which::which("git").ok();
    let beside_git = git.iter().flat_map(|git| git.ancestors().skip(2).take(2));
    let usual = env::var_os("ProgramFiles").map(|programs| Path::new(&programs).join("Git"));
    let mut bashes = beside_git.chain(usual.as_deref()).map(|git| git.join(r"bin\bash.exe"));
    bashes.find(|bash| bash.is_file()).or_else(|| which::which("pwsh").ok()).unwrap_or_else(cmd)
}

fn system_directory() -> PathBuf {
    Path::new(&env::var_os("SystemRoot").unwrap_or(r"C:\Windows".into())).join("System32")
}

pub(super) fn cmd() -> PathBuf {
    system_directory().join("cmd.exe")
}

/// The shell for a script in the config. Not cmd, in which a variable's value can become a command.
pub fn program_for_config() -> PathBuf {
    system_directory().join(r"WindowsPowerShell\v1.0\powershell.exe")
}

fn kind(shell: &Path) -> String {
    shell.file_stem().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The arguments with which `shell` runs a script, or why it cannot.
pub fn arguments(shell: &Path, mut script: OsString) -> Result<Vec<OsString>, String> {
    let options: &[_] = match &*kind(shell) {
        "cmd" if script.to_string_lossy().trim_end().contains('\n') => {
            return Err(
                "cmd would run only the first line of this script; join the lines with &&".into()
            );
        }
        "cmd" => &["/d", "/s", "/c"],
        "pwsh" | "powershell" => {
            script.push(PASS_ON_CODE);
            &["-NoProfile", "-NonInteractive", "-Command"]
        }
        _ => &["-c"],
    };
    Ok(options.iter().map(Into::into).chain([script]).collect())
}

/// What a model must be told of the shell, if that is not what it expects.
pub fn remark(shell: &Path) -> Option<String> {
    Some(format!("This is Windows, and the shell is {}.", kind(shell)))
}
