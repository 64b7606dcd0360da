//! A damaged record, exit file or store is named and kept, and the rest works.

use std::{fs, path::PathBuf};

use outlast::{
    Call, JobId, JobQuery, JobState, RecoveredJob, RecoveryAction, Retention, Shutdown, Work,
};

use crate::harness::*;

const GARBAGE: &[u8] = b"\0\0\x01not a record";

/// Opens the database behind the runtime's back. sled frees its lock a little after it is dropped.
pub(crate) async fn database(place: &Place) -> sled::Db {
    let mut opened = None;
    until(|| {
        opened = sled::open(place.state().join("store")).ok();
        opened.is_some()
    })
    .await;
    opened.unwrap()
}

/// Overwrites the one record whose key starts with `table` and names `job`.
async fn damage(place: &Place, table: &str, job: JobId) {
    let (database, digits) = (database(place).await, job.to_string().replace("job_", ""));
    let keys = database.scan_prefix(table).keys().map(Result::unwrap);
    let [key] = keys
        .filter(|key| String::from_utf8_lossy(key).contains(&digits))
        .collect::<Vec<_>>()
        .try_into()
        .unwrap();
    database.insert(key, GARBAGE).unwrap();
    database.flush().unwrap();
}

async fn holds_the_garbage(place: &Place) -> bool {
    database(place).await.iter().values().any(|value| value.unwrap() == GARBAGE)
}

/// Two background jobs that have ended, with their notices.
async fn two_endings(place: &Place) -> [JobId; 2] {
    let (runtime, session) = place.open().await;
    let mut ids = Vec::new();
    for _ in 0..2 {
        let job = session.call(Work::new(background(), async |_| Ok("result"))).await.unwrap();
        ids.push(soon(job.ended()).await.unwrap().job.id);
    }
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
    ids.try_into().unwrap()
}

/// Two shell jobs that have exited 7 while no host was there.
async fn two_unseen_exits(place: &Place) -> [JobId; 2] {
    let (runtime, session) = place.open_with_shell().await;
    let start = async || session.call(script(&place.gated("exit 7"))).await.unwrap().id();
    let ids = [start().await, start().await];
    until(|| place.runs() == 2).await;
    let keepers = [place.processes(ids[0]).await[0], place.processes(ids[1]).await[0]];
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
    place.release();
    until(|| keepers.into_iter().all(is_gone)).await;
    ids
}

#[tokio::test]
async fn a_damaged_marker_is_kept_reported_and_cancellable() {
    let place = Place::new();
    let [damaged, sound] = two_unseen_exits(&place).await;
    damage(&place, "m/", damaged).await;

    let (runtime, session) = place.recover().await;
    let RecoveredJob { job: kept, action, .. } =
        runtime.recovered().jobs.iter().find(|it| it.job.id == damaged).unwrap();
    assert_eq!((*action, &kept.session), (RecoveryAction::Kept, session.id()));
    assert_has(kept.error.as_ref().unwrap(), &format!("m/{damaged}"));
    assert_eq!(only_notice(&session, sound).await.exit_code, Some(7));

    assert!(soon(runtime.job_handle(damaged).await.unwrap().cancel()).await.unwrap());
    assert_has(only_notice(&session, damaged).await.text, "was not seen to");
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
    assert!(holds_the_garbage(&place).await);
}

#[tokio::test]
async fn a_damaged_exit_file_gives_interrupted_with_the_output() {
    let place = Place::new();
    let [damaged, sound] = two_unseen_exits(&place).await;
    fs::write(place.file_of(damaged, "exit.json"), r#"{"version":1,"code":0"#).unwrap();

    let (runtime, session) = place.recover().await;
    let inbox = session.inbox().await.unwrap();
    let notice = inbox.iter().find(|notice| notice.job == damaged).unwrap();
    assert_eq!((inbox.len(), notice.state, notice.exit_code), (2, JobState::Interrupted, None));
    assert_has(&notice.text, "exit.json is damaged");
    assert_has(&notice.text, "\nbefore\n");
    assert_eq!(runtime.job(sound).await.unwrap().exit_code, Some(7));
    assert!(place.file_of(damaged, "exit.json").exists());
}

#[tokio::test]
async fn a_damaged_notice_is_rebuilt_from_its_job_and_blocks_no_other() {
    let place = Place::new();
    let ids = two_endings(&place).await;
    damage(&place, "i/", ids[0]).await;

    let (runtime, session) = place.open().await;
    let batch = session.pending().await.unwrap();
    assert_eq!(
        batch.iter().map(|notice| (notice.job, notice.state)).collect::<Vec<_>>(),
        ids.map(|id| (id, JobState::Succeeded))
    );
    assert_has(&batch[0].text, "is damaged");
    batch.ack().await.unwrap();
    assert_eq!(session.inbox().await.unwrap(), []);
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
    assert!(holds_the_garbage(&place).await);
}

#[tokio::test]
async fn a_damaged_finished_job_is_named_and_outlasts_pruning() {
    let place = Place::new();
    let [damaged, sound] = two_endings(&place).await;
    damage(&place, "j/", damaged).await;

    let (runtime, session) = place.open().await;
    assert_has(runtime.job(damaged).await.unwrap_err(), &format!("j/{damaged} is damaged"));
    let listed = runtime.jobs(JobQuery::all_sessions().with_history()).await.unwrap().jobs;
    assert_eq!(listed.iter().map(|job| job.id).collect::<Vec<_>>(), [sound]);
    assert_eq!(session.inbox().await.unwrap().len(), 2);

    session.pending().await.unwrap().ack().await.unwrap();
    let nothing = Retention::default().max_size(0);
    assert_eq!(runtime.prune(nothing).await.unwrap().removed, 1);
    let next = Call::from(Work::new(background(), async |_| Ok(())));
    only_notice(&session, session.call(next).await.unwrap().id()).await;
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
    assert!(holds_the_garbage(&place).await);
}

#[tokio::test]
async fn a_store_that_sled_cannot_read_is_named_and_left_as_it_is() {
    for file in ["conf", "db"] {
        let place = Place::new();
        two_endings(&place).await;
        // The journal would make up for an empty database, since it has not been written over yet.
        fs::remove_file(place.state().join("store/journal")).unwrap();
        let path = place.state().join("store").join(file);
        let (sound, noise) = (fs::read(&path).unwrap(), GARBAGE.repeat(100));
        fs::write(&path, &noise).unwrap();

        let refused = place.builder().open().await.expect_err(file);
        assert_has(refused, place.state().join("store").to_str().unwrap());
        assert_eq!(fs::read(&path).unwrap(), noise);

        fs::write(&path, sound).unwrap();
        assert_eq!(place.open().await.1.inbox().await.unwrap().len(), 2);
    }
}

/// Flips a bit where a file of the store first names the job. Gives the file's path and new bytes.
fn flip(place: &Place, file: &str, job: JobId) -> (PathBuf, Vec<u8>) {
    let (path, name) = (place.state().join("store").join(file), job.to_string());
    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(name.len()).position(|window| window == name.as_bytes()).unwrap();
    bytes[at] ^= 1;
    fs::write(&path, &bytes).unwrap();
    (path, bytes)
}

#[tokio::test]
async fn commits_that_sled_has_lost_come_back_if_the_journal_still_has_them() {
    let place = Place::new();
    let [_, late] = two_endings(&place).await;
    flip(&place, "db", late);
    assert_eq!(place.open().await.1.inbox().await.unwrap().len(), 2);
}

#[tokio::test]
async fn commits_lost_to_damage_are_never_passed_over_unless_the_user_says_so() {
    let place = Place::new();
    let [early, late] = two_endings(&place).await;
    let damaged = ["db", "journal"].map(|file| flip(&place, file, late));

    for _ in 0..2 {
        assert_has(
            place.builder().open().await.unwrap_err(),
            "only 2 of its 4 commits can be read",
        );
        assert!(damaged.iter().all(|(path, bytes)| fs::read(path).unwrap() == *bytes));
    }
    fs::remove_file(place.state().join("store/commits")).unwrap();
    only_notice(&place.open().await.1, early).await;
}
