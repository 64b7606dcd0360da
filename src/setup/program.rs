//! The command that a host's config runs, and its quoting for each shell.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use outlast_system::CAN;

/// How a host runs Outlast. Both paths are absolute, since its environment is not the shell's.
#[derive(Debug, Clone)]
pub(crate) struct Program {
    pub(super) binary: String,
    pub(super) directory: String,
}

impl Program {
    pub(super) fn new(binary: PathBuf, directory: &Path) -> Result<Self> {
        let text = |path: PathBuf| {
            let text = path.to_str().map(str::to_owned);
            text.with_context(|| format!("a config cannot hold {path:?}, which is not UTF-8"))
        };
        Ok(Self { binary: text(binary)?, directory: text(std::path::absolute(directory)?)? })
    }

    pub(super) fn mcp_args(&self) -> [&str; 3] {
        ["--dir", &self.directory, "mcp"]
    }

    /// A command for `sh`, or else for PowerShell, in which Codex runs hooks on Windows.
    pub(super) fn command(&self, verb: &str) -> String {
        if !CAN.count_on_sh {
            let [binary, directory] = [&self.binary, &self.directory].map(|it| for_powershell(it));
            return format!("& {binary} --dir {directory} {verb}");
        }
        // With `exec`, the hook's parent is the host itself, so the hook can see when the host
        // exits.
        format!("exec {} --dir {} {verb}", quote(&self.binary), quote(&self.directory))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} --dir {}", self.binary, self.directory)
    }
}

/// Quotes one word of a shell command. The quotes are always added, because `setup` recognises its
/// own hooks by them.
pub(super) fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A path as one word of a PowerShell command, in the same quotes.
fn for_powershell(path: &str) -> String {
    // PowerShell 5 passes a path with a space on in double quotes, and a last `\` would escape one.
    let end = if path.ends_with('\\') { "." } else { "" };
    // PowerShell treats curly single quotes as straight ones.
    let quotes = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];
    let double = |path: String, quote| path.replace(quote, &format!("{quote}{quote}"));
    format!("'{}{end}'", quotes.into_iter().fold(path.into(), double))
}
