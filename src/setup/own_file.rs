//! A whole file of Outlast's own, such as a script.

use anyhow::{Result, ensure};
use outlast_client::path_hash;

use super::{Part, Program};

const MARK: &str = "Written by `outlast setup";

pub(super) struct OwnFile {
    text: String,
    program: Program,
}

impl OwnFile {
    /// Makes the file from `source`. `__OUTLAST_BINARY__` and `__OUTLAST_DIR__` are replaced by the
    /// paths of `program`, quoted with `quote`. A line is added that marks the file as Outlast's;
    /// `comment` is the language's comment prefix.
    pub(super) fn new(
        source: &str,
        comment: &str,
        program: &Program,
        quote: fn(&str) -> String,
    ) -> Self {
        let source = source
            .replace("__OUTLAST_BINARY__", &quote(&program.binary))
            .replace("__OUTLAST_DIR__", &quote(&program.directory));
        let start = source.split_inclusive('\n').next().filter(|line| line.starts_with("#!"));
        let (start, rest) = source.split_at(start.map_or(0, str::len));
        let text = format!("{start}{comment} {MARK}`, which overwrites any edit.\n{rest}");
        Self { text, program: program.clone() }
    }
}

/// Refuses a file that is there and that `setup` did not write.
pub(super) fn is_ours(text: &str) -> Result<()> {
    let is_marked = text.lines().take(2).any(|line| line.contains(MARK));
    ensure!(is_marked || text.is_empty(), "`outlast setup` did not write it; move it away");
    Ok(())
}

impl Part for OwnFile {
    /// One line, since nobody wants to read a whole program as a diff.
    fn show(&self, text: &str) -> Result<String> {
        if text.is_empty() {
            return Ok(String::new());
        }
        is_ours(text)?;
        let runs =
            if text == self.text { format!(", for {}", self.program) } else { String::new() };
        let (lines, digest) = (text.lines().count(), path_hash(text.as_ref(), 8));
        Ok(format!("Outlast's own file of {lines} lines ({digest}){runs}\n"))
    }

    fn install(&self, _: &str) -> Result<String> {
        Ok(self.text.clone())
    }

    fn remove(&self, _: &str) -> Result<String> {
        Ok(String::new())
    }
}
