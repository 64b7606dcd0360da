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
    thread,
    time::Duration,
};

use anyhow::{Context as _, Result};
use file::{ChangedMeanwhile, ConfigFile};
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

/// Makes the changes, and gives those that were made. If a host rewrites one of the files meanwhile,
/// what is left to do is worked out again.
fn apply_all(
    mut changes: Vec<Change>,
    plan: impl Fn() -> Result<Vec<Change>>,
) -> Result<Vec<Change>> {
    let (mut made, mut tries_left) = (Vec::new(), 5);
    while !changes.is_empty() {
        let change = changes.remove(0);
        match change.apply() {
            Ok(()) => made.push(change),
            Err(error) if error.is::<ChangedMeanwhile>() && tries_left > 0 => {
                // A file that the host is still writing cannot be read. The change is then tried
                // again as it was, and is refused again.
                thread::sleep(Duration::from_millis(20));
                changes.insert(0, change);
                (changes, tries_left) = (plan().unwrap_or(changes), tries_left - 1);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(made)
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

    fn apply(&self) -> Result<()> {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// A last line that is Outlast's.
    struct Line;

    impl Part for Line {
        fn show(&self, text: &str) -> Result<String> {
            Ok(text.matches("ours\n").collect())
        }

        fn install(&self, text: &str) -> Result<String> {
            Ok(self.remove(text)? + "ours\n")
        }

        fn remove(&self, text: &str) -> Result<String> {
            Ok(text.replace("ours\n", ""))
        }
    }

    #[test]
    fn what_a_host_writes_between_the_plan_and_the_change_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["first", "second"].map(|name| folder.path().join(name));
        let plan = || {
            let change = |file: &PathBuf| Change::plan(file.clone(), &Line, Action::Install);
            files.iter().filter_map(|file| change(file).transpose()).collect::<Result<Vec<_>>>()
        };
        let planned = plan().unwrap();
        fs::write(&files[1], "the host's\n").unwrap();

        // At first the host has only half written its file.
        let is_torn = std::cell::Cell::new(true);
        let replan = || if is_torn.take() { Err(anyhow::anyhow!("torn")) } else { plan() };
        let made = apply_all(planned, replan).unwrap();
        assert_eq!(Vec::from_iter(made.into_iter().map(|change| change.path)), files);
        assert_eq!(
            files.map(|it| fs::read_to_string(it).unwrap()),
            ["ours\n", "the host's\nours\n"]
        );
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }
}
