//! What pruning leaves behind, and how much of the disk that takes.

use std::{
    fs,
    os::unix::fs::MetadataExt as _,
    path::Path,
    time::{Duration, SystemTime},
};

use outlast::{Call, Ending, JobId, Retention, Runtime, Session, Shutdown, Spec, Work};

use crate::harness::*;

const MIB: u64 = 1 << 20;

/// The room that a file takes on disk, or a directory with all that is in it.
fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| size(&entry.unwrap().path())).sum(),
        Err(_) => fs::metadata(path).unwrap().blocks() * 512,
    }
}

#[track_caller]
fn assert_within(path: &Path, most: u64) {
    assert!(size(path) <= most, "{} takes {} bytes", path.display(), size(path));
}

/// Runs background jobs that give this many bytes each, and leaves their notices in the inbox.
async fn give(session: &Session, count: usize, bytes: usize) -> Vec<JobId> {
    let mut jobs = Vec::new();
    for _ in 0..count {
        let job = session.spawn(background(), async move |_| Ok("line\n".repeat(bytes / 5)));
        jobs.push(soon(job.await.unwrap().ended()).await.unwrap().job.id);
    }
    jobs
}

async fn result(runtime: &Runtime, job: JobId) -> String {
    runtime.job_handle(job).await.unwrap().report().await.unwrap().result.unwrap().text
}

#[tokio::test]
async fn unacknowledged_results_go_past_the_size_limit_and_their_notices_stay() {
    // A result of the first size is stored as a file in its job's directory, and one of the second
    // size in the database.
    for (count, bytes) in [(40, 500_000), (200, 50_000)] {
        let place = Place::new();
        let (runtime, session) = place.open().await;
        let jobs = give(&session, count, bytes).await;
        let notices = session.inbox().await.unwrap();
        assert!(size(&place.state()) > (count * bytes) as u64);

        let limit = Retention::default().max_size(MIB);
        let report = runtime.prune(limit).await.unwrap();
        assert_eq!((report.removed, report.kept_recent + report.kept_unacknowledged), (0, count));
        assert!(report.freed_bytes >= (count * bytes) as u64 - MIB, "{report:?}");
        assert_eq!(runtime.prune(limit).await.unwrap().freed_bytes, 0);
        assert_within(&place.state().join("jobs"), MIB);
        assert_within(&place.state().join("store"), 6 * MIB);

        runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
        let (runtime, session) = place.open().await;
        assert_eq!(session.inbox().await.unwrap(), notices);
        assert_has(result(&runtime, jobs[0]).await, &format!("result of {} was pruned", jobs[0]));
        assert_eq!(result(&runtime, jobs[count - 1]).await.len(), bytes);
    }
}

#[tokio::test]
async fn the_store_shrinks_once_its_jobs_are_acknowledged_and_pruned() {
    let place = Place::new();
    // Notices are numbered from far higher after a restart, and must stay in order all the same.
    place.open().await.0.shutdown(Shutdown::LeaveJobs).await.unwrap();
    let (runtime, session) = place.open().await;
    let other = runtime.session("other").unwrap();
    give(&session, 100, 50_000).await;
    let mut unread = give(&other, 2, 10).await;
    let store = place.state().join("store");
    assert!(size(&store) > 5 * MIB);

    session.ack(session.inbox().await.unwrap().iter().map(|notice| notice.id)).await.unwrap();
    assert_eq!(runtime.prune(Retention::default().max_size(0)).await.unwrap().removed, 100);
    assert_within(&store, MIB);

    unread.extend(give(&other, 1, 10).await);
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
    let inbox = place.open().await.0.session("other").unwrap().inbox().await.unwrap();
    assert_eq!(inbox.iter().map(|notice| notice.job).collect::<Vec<_>>(), unread);
}

/// Makes a keyed call whose job ended this many days ago. Gives whether its work ran.
async fn runs(session: &Session, days_ago: u64) -> bool {
    let journal = Journal::default();
    let (runs, mut ending) = (journal.clone(), Ending::failed("out of cheese"));
    ending.at = Some((SystemTime::now() - Duration::from_secs(days_ago * 24 * 3600)).into());
    let work = Work::new(Spec::new("task"), async move |_| {
        runs.note("ran");
        Ok(ending)
    });
    if let Ok(job) = session.call(Call::from(work).key(format!("key {days_ago}"))).await {
        soon(job).await.unwrap();
    }
    !journal.take().is_empty()
}

#[tokio::test]
async fn a_chosen_key_outlasts_its_job_for_90_days_or_until_its_session_is_deleted() {
    let place = Place::new();
    let (runtime, session) = place.open().await;
    let namesake = runtime.session("main2").unwrap();
    assert!(runs(&session, 89).await && runs(&session, 91).await && runs(&namesake, 89).await);
    runtime.prune(Retention::default()).await.unwrap();
    assert!(!runs(&session, 89).await);
    assert!(runs(&session, 91).await);

    session.delete().await.unwrap();
    assert!(runs(&session, 89).await);
    assert!(!runs(&namesake, 89).await);
}
