//! Rewriting a user's file, with its line endings, BOM, mode and symlink kept.

use std::{
    fs::{self, File},
    io::{self, Write as _},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use outlast_system::files;
use similar::{Algorithm, DiffTag, capture_diff_slices};

const BOM: &str = "\u{feff}";

/// A file is no longer as it was read. A running host rewrites its config now and then.
#[derive(Debug, thiserror::Error)]
#[error("it keeps changing; try again")]
pub(super) struct ChangedMeanwhile;

pub(super) struct ConfigFile {
    /// Where the bytes are, with symlinks followed.
    target: PathBuf,
    is_link: bool,
    saved: String,
}

impl ConfigFile {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let is_link = path.is_symlink();
        let target = match is_link {
            true => files::canonical(path).context("cannot follow the symlink")?,
            false => path.into(),
        };
        Ok(Self { saved: read_or_empty(&target)?, target, is_link })
    }

    pub(super) fn path(&self) -> &Path {
        &self.target
    }

    /// The text, with `\n` line endings and no BOM.
    pub(super) fn text(&self) -> String {
        self.body().lines().flat_map(|line| [line, "\n"]).collect()
    }

    /// Replaces the file in one step. One that has nothing left in it is deleted.
    pub(super) fn write(&self, text: &str) -> Result<()> {
        if matches!(text.trim(), "" | "{}") && !self.is_link {
            self.check_is_as_read()?;
            return Ok(fs::remove_file(&self.target)?);
        }
        fs::create_dir_all(self.target.parent().context("it has no directory")?)?;
        let draft = self.target.with_added_extension(format!("outlast-{}", std::process::id()));
        let mut options =
            if text.starts_with("#!") { files::private_script() } else { files::private_file() };
        let file = options.create_new(true).open(&draft)?;
        let replace = || {
            self.fill(file, text)?;
            // After the sync, which is long enough for the host to have written.
            self.check_is_as_read()?;
            Ok(fs::rename(&draft, &self.target)?)
        };
        replace().inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    fn check_is_as_read(&self) -> Result<()> {
        ensure!(read_or_empty(&self.target)? == self.saved, ChangedMeanwhile);
        Ok(())
    }

    fn fill(&self, mut draft: File, text: &str) -> io::Result<()> {
        draft.write_all(self.as_saved(text).as_bytes())?;
        if let Ok(old) = self.target.metadata() {
            draft.set_permissions(old.permissions())?;
        }
        draft.sync_all()
    }

    fn body(&self) -> &str {
        self.saved.strip_prefix(BOM).unwrap_or(&self.saved)
    }

    /// A line that stays keeps its own ending, and a new one gets that of the first line.
    fn as_saved(&self, text: &str) -> String {
        let body = self.body();
        let endings: Vec<_> = body
            .split_inclusive('\n')
            .map(|line| ["\r\n", "\n"].into_iter().find(|ending| line.ends_with(ending)))
            .collect();
        let usual = endings.first().copied().flatten().unwrap_or("\n");
        let (old, new): (Vec<_>, Vec<_>) = (body.lines().collect(), text.lines().collect());
        let mut saved = String::from(if self.saved.starts_with(BOM) { BOM } else { "" });
        let mut ending = "";
        for step in capture_diff_slices(Algorithm::Myers, &old, &new) {
            let (tag, from, to) = step.as_tag_tuple();
            for (offset, line) in new[to].iter().enumerate() {
                saved.extend([ending, line]);
                let own = if tag == DiffTag::Equal { endings[from.start + offset] } else { None };
                ending = own.unwrap_or(usual);
            }
        }
        if endings.last() != Some(&None) {
            saved.push_str(ending);
        }
        saved
    }
}

fn read_or_empty(path: &Path) -> io::Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        read => read,
    }
}
