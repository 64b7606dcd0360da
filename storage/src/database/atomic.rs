//! Writing a commit so that all of it lands, or none.
//!
//! sled's own atomic batch writes the log and waits twice, and for a small commit that waiting is
//! most of the cost. So a small commit does without it: it first stores a copy of all its changes
//! under one key, and then makes them one by one. sled recovers its log in order, so after a crash
//! either none of the changes is there or the copy is. Opening the store then finishes the commit
//! from the copy.

use std::io;

use crate::{keys, records, table::Changes};

/// The largest value that sled is sure to keep in its log, where it is synced.
const MAX_COPY: usize = 4000;

/// A commit's number, and its changes.
type CommitCopy = (u64, Vec<(Vec<u8>, Option<Vec<u8>>)>);

/// Makes the changes, and sets the count of commits. Nothing is synced.
pub(super) fn write(tree: &sled::Db, changes: &Changes, commits: u64) -> sled::Result<()> {
    let Some(copy) = copy_of(changes, commits) else {
        let mut batch = sled::Batch::default();
        for (key, value) in changes {
            match value {
                Some(value) => batch.insert(&key[..], value),
                None => batch.remove(&key[..]),
            }
        }
        batch.insert(keys::COMMITS, &commits.to_be_bytes());
        batch.remove(keys::LAST_COMMIT);
        return tree.apply_batch(batch);
    };
    tree.insert(keys::LAST_COMMIT, copy)?;
    change(tree, changes.iter().map(|(key, value)| (&key[..], value.as_deref())), commits)
}

fn copy_of(changes: &Changes, commits: u64) -> Option<Vec<u8>> {
    let sizes =
        changes.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, |it| it.len()));
    let borrowed = || Vec::from_iter(changes.iter().map(|(key, value)| (key, value.as_deref())));
    let copy = (sizes.sum::<usize>() <= MAX_COPY).then(|| records::encode(&(commits, borrowed())));
    copy.filter(|copy| copy.len() <= MAX_COPY)
}

/// Makes the changes one by one. The count of commits is written last, so it shows that the commit
/// is whole.
fn change<'a>(
    tree: &sled::Db,
    changes: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    commits: u64,
) -> sled::Result<()> {
    for (key, value) in changes {
        match value {
            Some(value) => tree.insert(key, value)?,
            None => tree.remove(key)?,
        };
    }
    tree.insert(keys::COMMITS, &commits.to_be_bytes()).map(drop)
}

/// If the copy of the last commit has a higher number than the store has `counted`, a crash cut
/// that commit short, and this finishes it. Gives the count of commits.
pub(super) fn finish(tree: &sled::Db, counted: u64) -> io::Result<u64> {
    let Some(copy) = tree.get(keys::LAST_COMMIT)? else { return Ok(counted) };
    let (commits, changes) = records::decode::<CommitCopy>(&copy).map_err(|why| {
        io::Error::new(io::ErrorKind::InvalidData, format!("its last commit is damaged: {why}"))
    })?;
    if commits > counted {
        change(tree, changes.iter().map(|(key, value)| (&key[..], value.as_deref())), commits)?;
    }
    Ok(commits.max(counted))
}

#[cfg(test)]
mod tests {
    use super::{super::Database, *};

    #[test]
    fn a_commit_that_was_cut_short_after_any_step_opens_whole() {
        let before: Changes = [(b"gone".into(), Some(b"1".into()))].into();
        let changes: Changes = [(b"gone".into(), None), (b"new".into(), Some(b"2".into()))].into();
        for steps in 0..=changes.len() {
            let store = tempfile::tempdir().unwrap();
            let database = Database::open(store.path()).unwrap();
            database.store(&before).unwrap();
            database.tree.insert(keys::LAST_COMMIT, copy_of(&changes, 2).unwrap()).unwrap();
            let done = changes.iter().take(steps).map(|(key, value)| (&key[..], value.as_deref()));
            change(&database.tree, done, 1).unwrap();
            database.tree.flush().unwrap();
            drop(database);

            let database = Database::open(store.path()).unwrap();
            assert_eq!(database.commits.get(), 2);
            for (key, value) in &changes {
                assert_eq!(&database.tree.get(key).unwrap(), value, "after {steps} steps");
            }
        }
    }
}
