//! Runners such as `npx` and `uvx` keep the programs in a cache, which they may clear at any time.
//! A config must not name a file there, so `setup` copies the programs to a place that lasts.

use std::{
    env::consts::EXE_SUFFIX,
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
    process,
};

use anyhow::{Context as _, Result};

use super::hosts::{or_home, variable};

/// Where a runner has cached the two programs, and the folder to copy them to.
pub(super) struct Copies {
    cache: PathBuf,
    pub(super) folder: PathBuf,
}

impl Copies {
    /// `None` if `program` is in no runner's cache.
    pub(super) fn needed_for(program: &Path) -> Result<Option<Self>> {
        let Some(cache) = program.parent().filter(|folder| is_in_cache(folder)) else {
            return Ok(None);
        };
        let data = variable("XDG_DATA_HOME").filter(|path| path.is_absolute());
        let folder = std::path::absolute(or_home(data, ".local/share")?.join("outlast/bin"))?;
        Ok(Some(Self { cache: cache.into(), folder }))
    }

    /// Where `outlast` will be.
    pub(super) fn program(&self) -> PathBuf {
        self.folder.join(format!("outlast{EXE_SUFFIX}"))
    }

    pub(super) fn make(&self) -> Result<()> {
        for name in ["outlast-full", "outlast"].map(|name| format!("{name}{EXE_SUFFIX}")) {
            let (from, to) = (self.cache.join(&name), self.folder.join(&name));
            let copied = fs::create_dir_all(&self.folder).and_then(|()| replace(&from, &to));
            copied.with_context(|| {
                format!("cannot copy {name} to {}; set XDG_DATA_HOME", self.folder.display())
            })?;
        }
        Ok(())
    }
}

/// Whether `folder` is in a runner's cache, judging by the names that runners give their folders.
/// `CACHEDIR.TAG` is no guide: npm writes none, and uv writes one in permanent environments too.
fn is_in_cache(folder: &Path) -> bool {
    let names: Vec<_> = folder.iter().filter_map(OsStr::to_str).map(str::to_lowercase).collect();
    let is_numbered = |name: &str, start: &str| {
        name.strip_prefix(start).is_some_and(|rest| rest.starts_with(|it: char| it.is_numeric()))
    };
    names.iter().zip(names.iter().skip(1)).any(|(outer, inner)| match (&**outer, &**inner) {
        (_, "_npx") | ("pnpm" | "pnpm-cache", "dlx") => true,
        (".cache" | "caches", "pipx") | ("pipx", ".cache" | "cache") => true,
        // Those of uvx, bunx and `yarn dlx`.
        _ => ["archive-v", "bunx-", "dlx-"].iter().any(|start| is_numbered(inner, start)),
    })
}

/// Puts a copy of `from` in the place of `to`, which may be running.
fn replace(from: &Path, to: &Path) -> io::Result<()> {
    if fs::read(to).ok() == Some(fs::read(from)?) {
        return Ok(());
    }
    let beside = |what: &str| to.with_added_extension(format!("{what}-{}", process::id()));
    let (draft, old) = (beside("new"), beside("old"));
    let replaced = fs::copy(from, &draft).and_then(|_| {
        // Windows lets a running program be renamed, but not replaced or deleted.
        fs::rename(&draft, to).or_else(|_| {
            fs::rename(to, &old)?;
            fs::rename(&draft, to).inspect_err(|_| drop(fs::rename(&old, to)))
        })
    });
    let _ = (fs::remove_file(draft), fs::remove_file(old));
    replaced
}
