//! The notices for which the `[notify]` command must not run again. They are kept in
//! `DIR/notified`, so that a restart repeats none.
//!
//! The file has one id per line. It is never synced, because losing its last lines only repeats a
//! notification.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write as _},
    path::Path,
};

use outlast::{NoticeId, Runtime};

const NAME: &str = "notified";
/// How many ids are added before those that have left their inboxes are forgotten.
const GROWTH: usize = 4096;

pub(super) struct Record {
    runtime: Runtime,
    told: HashSet<NoticeId>,
    /// The notices that were already pending when `[notify]` was turned on. It is `None` until the
    /// inboxes have been read for the first time.
    old: Option<HashSet<NoticeId>>,
    added: usize,
}

impl Record {
    pub(super) fn open(runtime: &Runtime) -> Self {
        let bytes = fs::read(runtime.directory().join(NAME)).ok();
        let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
        let told = text.lines().filter_map(|line| line.parse().ok()).collect();
        Self { runtime: runtime.clone(), told, old: bytes.is_some().then(HashSet::new), added: 0 }
    }

    /// Deletes the file when `[notify]` is turned off. If it is turned on again, the notices that
    /// came in between then count as old, and are skipped.
    pub(super) fn remove(runtime: &Runtime) {
        if runtime.owns_directory() {
            let _ = fs::remove_file(runtime.directory().join(NAME));
        }
    }

    pub(super) fn was_told(&self, id: NoticeId) -> bool {
        self.told.contains(&id)
    }

    pub(super) fn is_old(&self, id: NoticeId) -> bool {
        self.old.as_ref().is_none_or(|old| old.contains(&id))
    }

    /// Whether it is time to call [`narrow_to`](Self::narrow_to). This returns `true` once for
    /// every `GROWTH` ids added.
    pub(super) fn needs_narrowing(&mut self) -> bool {
        let needs_narrowing = self.added >= GROWTH;
        self.added %= GROWTH;
        needs_narrowing
    }

    pub(super) fn add(&mut self, id: NoticeId) {
        self.told.insert(id);
        self.added += 1;
        self.write(|path| {
            File::options().append(true).open(path)?.write_all(format!("{id}\n").as_bytes())
        });
    }

    /// Forgets the notices that are in no inbox.
    pub(super) fn narrow_to(&mut self, pending: HashSet<NoticeId>) {
        self.told.retain(|id| pending.contains(id));
        let old = match self.old.take() {
            Some(old) => &old & &pending,
            None => pending,
        };
        let lines: String = self.told.union(&old).map(|id| format!("{id}\n")).collect();
        self.old = Some(old);
        self.write(|path| {
            let draft = path.with_extension("new");
            outlast_system::files::private_file()
                .truncate(true)
                .open(&draft)?
                .write_all(lines.as_bytes())?;
            fs::rename(draft, path)
        });
    }

    fn write(&self, write: impl FnOnce(&Path) -> io::Result<()>) {
        if self.runtime.owns_directory()
            && let Err(error) = write(&self.runtime.directory().join(NAME))
        {
            tracing::warn!(%error, "cannot record a notification, so a restart may repeat it");
        }
    }
}
