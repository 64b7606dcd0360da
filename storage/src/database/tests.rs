//! Opening a store of many segments, sound or damaged.

use std::{fs, process::Command};

use tempfile::TempDir;

use super::{segments::SEGMENT, *};

const COMMITS: u32 = 150;

fn open(store: &Path) -> io::Result<Database> {
    spare::keeping_spare(store, || caught(|| Database::open(store))?)
}

impl Database {
    fn store(&mut self, changes: &Changes) -> io::Result<()> {
        if self.store_in_journal(changes)? { Ok(()) } else { self.store_in_sled(changes) }
    }
}

fn entry(number: u32) -> (Vec<u8>, sled::IVec) {
    (format!("{number:08}").into(), number.to_be_bytes().repeat(750).into())
}

/// A place whose `store` has a snapshot after the first third of its commits.
fn large_store() -> TempDir {
    let place = TempDir::new().unwrap();
    let store = place.path().join("store");
    fs::create_dir(&store).unwrap();
    for commits in [0..COMMITS / 3, COMMITS / 3..COMMITS] {
        let mut database = open(&store).unwrap();
        for commit in commits {
            let entries = (commit * 8..commit * 8 + 8).map(entry);
            database.store(&entries.map(|(key, value)| (key, Some(value))).collect()).unwrap();
        }
    }
    assert!(fs::metadata(store.join(LOG)).unwrap().len() > 8 * SEGMENT);
    place
}

#[test]
fn opening_a_sound_store_copies_only_the_end_of_its_log() {
    let place = large_store();
    let store = place.path().join("store");
    let read_spare = || fs::read(place.path().join("store.spare/db"));
    let log = spare::keeping_spare(&store, read_spare).unwrap();
    let copied = log.chunks(SEGMENT as usize).filter(|it| !segments::is_blank(it)).count();
    assert!((1..=3).contains(&copied), "{copied} segments were copied");
}

#[test]
fn a_store_that_is_refused_is_whole_once_its_damage_is_mended() {
    let sound = large_store();
    let length = fs::metadata(sound.path().join("store/db")).unwrap().len();
    let mut refusals = 0;
    // In each segment: its header, its first message, and a later one.
    let places = (0..length).step_by(SEGMENT as usize).flat_map(|at| [at + 5, at + 30, at + 9000]);
    for at in places.filter(|at| *at < length) {
        let place = TempDir::new().unwrap();
        let store = place.path().join("store");
        let copy =
            Command::new("cp").arg("-R").arg(sound.path().join("store")).arg(&store).status();
        assert!(copy.unwrap().success());
        let flip = || {
            let mut log = fs::read(store.join(LOG)).unwrap();
            log[at as usize] ^= 1;
            fs::write(store.join(LOG), log).unwrap();
        };
        flip();
        if open(&store).is_ok() {
            continue;
        }
        refusals += 1;
        flip();
        let database = open(&store).unwrap_or_else(|error| panic!("byte {at}: {error}"));
        for (key, value) in (0..COMMITS * 8).map(entry) {
            assert!(database.get(&key).unwrap() == Some(value), "byte {at} cost a record");
        }
    }
    assert!(refusals >= 3, "only {refusals} kinds of damage were refused");
}

#[test]
fn a_segment_that_a_failed_opening_began_does_not_spoil_the_store() {
    let place = large_store();
    let store = place.path().join("store");
    let mut log = fs::read(store.join(LOG)).unwrap();
    let newest = *segments::at_risk(&store).unwrap().last().unwrap() as usize;
    let free = log.len().next_multiple_of(SEGMENT as usize);
    log.resize(free + SEGMENT as usize, 0);
    fs::write(store.join(LOG), &log).unwrap();
    // sled may drop the newest segment as damaged, and begin it again in a free place.
    let begin_again = || {
        log.copy_within(newest..newest + sled::SEG_HEADER_LEN, free);
        fs::write(store.join(LOG), log)?;
        Err::<(), _>(io::Error::other("commits are missing"))
    };
    spare::keeping_spare(&store, begin_again).unwrap_err();
    let database = open(&store).unwrap();
    for (key, value) in (0..COMMITS * 8).map(entry) {
        assert!(database.get(&key).unwrap() == Some(value));
    }
}

#[test]
fn every_commit_is_read_alike_whether_it_is_in_the_journal_or_in_sled() {
    let place = TempDir::new().unwrap();
    let (mut expected, mut merges) = (std::collections::BTreeMap::new(), 0);
    let mut database = open(place.path()).unwrap();
    for commit in 0..400 {
        // Each commit replaces one of 50 entries, and removes another.
        let ((key, _), (_, value)) = (entry(commit % 50), entry(commit));
        let (removed, _) = entry((commit + 7) % 50);
        database
            .store(&[(key.clone(), Some(value.clone())), (removed.clone(), None)].into())
            .unwrap();
        merges += usize::from(database.unmerged.is_empty());
        assert_eq!(database.get(&removed).unwrap(), None);
        expected.remove(&removed[..]);
        expected.insert(IVec::from(key), value);
        if commit % 37 == 0 {
            // Without a merge, as after a kill.
            drop(database);
            database = open(place.path()).unwrap();
        }
        let numbered = database.range((Bound::Unbounded, Bound::Excluded(b"a".into())));
        assert!(numbered.map(Result::unwrap).eq(expected.clone()), "after commit {commit}");
    }
    assert!(merges >= 3, "the journal filled only {merges} times");
}
