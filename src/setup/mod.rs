//! Adding Outlast to the config of an agent's host, and taking it out again.
//!
//! Outlast owns a [`Part`] of each file, and the rest is the user's. Every change is worked out
//! before the first is written, so one file that is refused leaves all of them as they were.

mod cache;
mod claude;
mod file;
mod hosts;
mod json;
mod own_file;
mod plugin;
mod program;
mod toml;
mod verb;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use file::ConfigFile;
use program::Program;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use crate::cli::heavy::Setup;

/// What Outlast owns in a file. Texts have `\n` line endings and no BOM; a missing file is empty.
trait Part {
    /// The part as it stands in `text`, and nothing of the user's: their config holds secrets.
    fn show(&self, text: &str) -> Result<String>;
    fn install(&self, text: &str) -> Result<String>;
    fn remove(&self, text: &str) -> Result<String>;
}

/// Several parts of one file.
impl Part for Vec<Box<dyn Part>> {
    fn show(&self, text: &str) -> Result<String> {
        self.iter().map(|part| part.show(text)).collect()
    }

    fn install(&self, text: &str) -> Result<String> {
        self.iter().try_fold(text.to_owned(), |text, part| part.install(&text))
    }

    fn remove(&self, text: &str) -> Result<String> {
        self.iter().try_fold(text.to_owned(), |text, part| part.remove(&text))
    }
}

/// A part that is not wanted, though an earlier `setup` may have installed it.
struct Unwanted(Box<dyn Part>);

impl Part for Unwanted {
    fn show(&self, text: &str) -> Result<String> {
        self.0.show(text)
    }

    fn install(&self, text: &str) -> Result<String> {
        self.0.remove(text)
    }

    fn remove(&self, text: &str) -> Result<String> {
        self.0.remove(text)
    }
}

/// The files that Outlast has a part in.
type Parts = Vec<(PathBuf, Box<dyn Part>)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Install,
    Remove,
}

/// A change to one file or to a plugin's folder, not yet made.
#[derive(Serialize)]
pub(crate) struct Change {
    pub(crate) path: PathBuf,
    /// The lines of Outlast's part that go and come.
    pub(crate) diff: String,
    /// Each file with its new text.
    #[serde(skip)]
    writes: Vec<(ConfigFile, String)>,
    /// Folders that go when their last file has gone.
    #[serde(skip)]
    own_folders: Vec<PathBuf>,
}

/// What has to change in the user's config, or in that of `project`.
pub(crate) fn plan(
    setup: &Setup,
    action: Action,
    program: &Program,
    project: Option<&Path>,
) -> Result<Vec<Change>> {
    let refused = |path: &Path| format!("nothing was changed, because of {}", path.display());
    let mut changes = Vec::new();
    for (path, part) in setup.parts(program, project)? {
        changes.extend(Change::plan(path.clone(), &*part, action).with_context(|| refused(&path))?);
    }
    if let Some(plugin) = setup.plugin(project)? {
        changes.extend(plugin.plan(action, program).with_context(|| refused(&plugin.folder))?);
    }
    Ok(changes)
}

impl Change {
    fn plan(path: PathBuf, part: &dyn Part, action: Action) -> Result<Option<Self>> {
        let file = ConfigFile::read(&path)?;
        let old = file.text();
        let before = part.show(&old)?;
        let text = match action {
            Action::Install => part.install(&old)?,
            Action::Remove => part.remove(&old)?,
        };
        let after = part.show(&text)?;
        Ok((before != after).then(|| Self {
            path,
            diff: diff(&before, &after),
            writes: vec![(file, text)],
            own_folders: Vec::new(),
        }))
    }

    pub(crate) fn apply(&self) -> Result<()> {
        for (file, text) in &self.writes {
            file.write(text).with_context(|| format!("cannot write {}", file.path().display()))?;
        }
        for folder in &self.own_folders {
            // It fails, as it should, on a folder that still has files.
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }
}

fn diff(before: &str, after: &str) -> String {
    let diff = TextDiff::from_lines(before, after);
    let changed = diff.iter_all_changes().filter(|line| line.tag() != ChangeTag::Equal);
    changed.map(|line| format!("{}{line}", line.tag())).collect()
}
