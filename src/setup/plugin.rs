//! A host's plugin: a folder of Outlast's own, with a copy of the TypeScript SDK in it.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use include_dir::{Dir, include_dir};
use outlast_client::path_hash;

use super::{
    Action, Change, Part as _, Program, diff,
    file::ConfigFile,
    own_file::{OwnFile, is_ours},
};

pub(super) static OPENCODE: Dir = include_dir!("$CARGO_MANIFEST_DIR/integrations/opencode");
pub(super) static PI: Dir = include_dir!("$CARGO_MANIFEST_DIR/integrations/pi");
static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/sdk/node/src");

/// How a plugin imports the SDK in the repository.
const SDK_IN_REPOSITORY: &str = "../../sdk/node/src/";

/// The texts of files, by their paths.
type Files = BTreeMap<PathBuf, String>;

pub(super) struct Plugin {
    pub(super) folder: PathBuf,
    pub(super) sources: &'static Dir<'static>,
}

impl Plugin {
    /// One change for the whole folder. Files of the user's in it are left alone.
    pub(super) fn plan(&self, action: Action, program: &Program) -> Result<Option<Change>> {
        let present = self.present()?;
        let wanted = match action {
            Action::Install => self.wanted(program)?,
            Action::Remove => Files::new(),
        };
        if present == wanted {
            return Ok(None);
        }
        let stale = present.keys().filter(|path| !wanted.contains_key(*path));
        let changed = wanted.iter().filter(|(path, text)| present.get(*path) != Some(text));
        let mut writes = Vec::new();
        for (path, text) in changed.chain(stale.zip(std::iter::repeat(&String::new()))) {
            let file = ConfigFile::read(path)?;
            is_ours(&file.text()).with_context(|| path.display().to_string())?;
            writes.push((file, text.clone()));
        }
        // `index.ts` is written last, because a running host loads the plugin as soon as that file
        // exists.
        writes.sort_by_key(|(file, _)| file.path() == self.folder.join("index.ts"));
        let after = describe(&wanted, &format!(", for {program}"));
        Ok(Some(Change {
            path: self.folder.clone(),
            diff: diff(&describe(&present, ""), &after),
            writes,
            own_folders: self.folders().map(|(folder, _)| folder).into(),
        }))
    }

    /// Each folder with its sources, the inner one first.
    fn folders(&self) -> [(PathBuf, &Dir<'static>); 2] {
        [(self.folder.join("sdk"), &SDK), (self.folder.clone(), self.sources)]
    }

    fn wanted(&self, program: &Program) -> Result<Files> {
        let mut files = Files::new();
        for (folder, sources) in self.folders() {
            for source in sources.files().filter(|file| is_typescript(file.path())) {
                let text = str::from_utf8(source.contents())?.replace(SDK_IN_REPOSITORY, "./sdk/");
                let file = OwnFile::new(&text, "//", program, in_string_literal);
                files.insert(folder.join(source.path()), file.install("")?);
            }
        }
        Ok(files)
    }

    /// The files that `setup` wrote, in this release or another.
    fn present(&self) -> Result<Files> {
        let mut files = Files::new();
        for (folder, _) in self.folders() {
            let entries = match fs::read_dir(folder) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                entries => entries?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?,
            };
            for path in entries.into_iter().filter(|path| is_typescript(path)) {
                let text = ConfigFile::read(&path)?.text();
                if !text.is_empty() && is_ours(&text).is_ok() {
                    files.insert(path, text);
                }
            }
        }
        Ok(files)
    }
}

fn is_typescript(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "ts" || it == "tsx")
}

/// `text` as it stands between the double quotes of a string in TypeScript.
pub(super) fn in_string_literal(text: &str) -> String {
    let literal = serde_json::Value::from(text).to_string();
    literal[1..literal.len() - 1].into()
}

fn describe(files: &Files, more: &str) -> String {
    if files.is_empty() {
        return String::new();
    }
    let digest = path_hash(files.values().cloned().collect::<String>().as_ref(), 8);
    format!("Outlast's plugin of {} files ({digest}){more}\n", files.len())
}
