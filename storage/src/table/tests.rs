//! Commits that fail, and how the table heals.

use std::io::ErrorKind::StorageFull;

use super::*;

fn changes(entries: &[(&str, Option<&str>)]) -> Changes {
    entries.iter().map(|(key, value)| (key.as_bytes().into(), value.map(IVec::from))).collect()
}

fn too_much_for_the_journal() -> Changes {
    (0..100).map(|key| (format!("z/{key}").into(), Some(vec![0; 3000].into()))).collect()
}

fn contents(table: &Table) -> Vec<String> {
    let entries = table.scan(b"a/", b"").unwrap().map(Result::unwrap);
    entries.map(|(key, value)| format!("{}={}", key.escape_ascii(), value.escape_ascii())).collect()
}

#[test]
fn an_index_node_of_long_keys_is_synced_with_its_commit() {
    let dir = tempfile::tempdir().unwrap();
    let mut table = Table::open(dir.path().into()).unwrap();
    let made_a_blob = (0..50).any(|batch| {
        let key = |number| format!("{:01024}", batch * 100 + number).into_bytes();
        table.stage((0..100).map(|number| (key(number), Some(IVec::default()))).collect());
        table.commit().unwrap();
        let names = fs::read_dir(dir.path().join("blobs")).unwrap();
        let newest = names.map(|it| it.unwrap().file_name().to_str()?.parse().ok()).max();
        assert!(table.database().unwrap().blobs.newest_synced() >= newest.flatten());
        newest.is_some()
    });
    assert!(made_a_blob);
}

// The failure comes from syncing `/dev/null`, which Linux refuses.
#[cfg(target_os = "linux")]
#[test]
fn a_blob_that_cannot_be_synced_fails_the_commit() {
    let dir = tempfile::tempdir().unwrap();
    let mut table = Table::open(dir.path().into()).unwrap();
    std::os::unix::fs::symlink("/dev/null", dir.path().join("blobs/1")).unwrap();
    table.stage(changes(&[("a/1", Some("new"))]));
    table.stage(too_much_for_the_journal());
    table.commit().unwrap_err();
    assert_eq!(contents(&table), [""; 0]);
}

// The failure comes from syncing `/dev/null`, which Linux refuses.
#[cfg(target_os = "linux")]
#[test]
fn a_failed_commit_is_never_seen_and_is_undone_on_disk() {
    for goes_to_sled in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let mut table = Table::open(dir.path().into()).unwrap();
        table.stage(changes(&[("a/1", Some("old")), ("a/2", Some("old")), ("b/1", Some("other"))]));
        table.commit().unwrap();

        // The write is taken, and then the sync fails: a device cannot be synced.
        let device = File::options().write(true).open("/dev/null").unwrap();
        if goes_to_sled {
            table.database.as_mut().unwrap().file = device;
            table.stage(too_much_for_the_journal());
        } else {
            table.database.as_mut().unwrap().journal.file = device;
        }
        table.stage(changes(&[("a/1", None), ("a/2", Some("new")), ("a/3", Some("new"))]));
        assert_eq!(contents(&table), ["a/2=new", "a/3=new"]);
        table.commit().unwrap_err();
        assert_eq!(contents(&table), ["a/1=old", "a/2=old"]);

        // As a reopening that failed leaves it.
        table.database = None;
        table.revive();
        assert_eq!(contents(&table), ["a/1=old", "a/2=old"]);
        drop(table);
        assert_eq!(contents(&Table::open(dir.path().into()).unwrap()), ["a/1=old", "a/2=old"]);
    }
}

#[test]
fn a_read_that_found_the_disk_full_has_the_store_reopened() {
    let dir = tempfile::tempdir().unwrap();
    let mut table = Table::open(dir.path().into()).unwrap();
    table.unreadable(io::Error::other("a bad sector").into());
    table.check().unwrap();
    table.unreadable(io::Error::from(StorageFull).into());
    table.check().unwrap_err();
    table.revive();
    table.check().unwrap();
}
