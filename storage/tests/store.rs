//! The store, on sled on disk.

use std::{fs, ops::ControlFlow, path::Path, process::Command, sync::mpsc};

use futures::executor::block_on;
use outlast_protocol::{
    internal::{
        JobIdInternals as _, JobInternals as _, NoticeInternals as _, SessionIdInternals as _,
    },
    text::Cleaned,
    *,
};
use outlast_storage::{Error, Key, Keyed, Ledger, Marker, Store};

fn marker(number: u64) -> Marker {
    let session = "ses".parse().unwrap();
    Job::new(JobId::from_random(number), session, "tool".into(), Timestamp::from_micros(number))
        .into()
}

fn launch(store: &Store, marker: &Marker) {
    let marker = marker.clone();
    block_on(store.write(move |ledger| ledger.put_marker(&marker))).unwrap();
}

fn finish(store: &Store, marker: &Marker, text: &str) -> bool {
    let job = marker.job.clone().ended(&Ending::succeeded(), Timestamp::from_micros(1000));
    let notice = Notice::completed(&job, &Cleaned::from_text(text));
    let (ended, result) = (Marker { job, ..marker.clone() }, ToolResult::text(text));
    block_on(store.write(move |ledger| ledger.finish(&ended, &result, Some(&notice)))).unwrap()
}

fn inbox(store: &Store) -> Vec<Notice> {
    inboxes(store, &["ses"])
}

fn inboxes(store: &Store, names: &[&str]) -> Vec<Notice> {
    let sessions: Vec<_> = names.iter().map(|name| session(name)).collect();
    let read = store.read(move |ledger| {
        let mut notices = Vec::new();
        let collect = |notice| {
            notices.push(notice);
            ControlFlow::Continue(())
        };
        ledger.inbox(&sessions, |_| true, collect).map(|_| notices)
    });
    block_on(read).unwrap()
}

fn reopen(store: Store, path: &Path) -> Store {
    block_on(store.close());
    Store::open(path).unwrap()
}

#[test]
fn an_ending_replaces_its_marker_with_one_notice_and_a_whole_result() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let (marker, text) = (marker(1), "large result\n".repeat(50_000));
    let id = marker.job.id;
    launch(&store, &marker);
    assert!(finish(&store, &marker, &text));
    assert!(!finish(&store, &marker, "again"));

    let store = reopen(store, dir.path());
    assert_eq!(inbox(&store).len(), 1);
    assert!(block_on(store.read(|ledger| ledger.markers())).unwrap().is_empty());
    assert_eq!(block_on(store.read(move |ledger| ledger.result(id))).unwrap().text, text);

    let twice = [NoticeId::ending(id); 2];
    assert_eq!(block_on(store.write(move |ledger| ledger.acknowledge(&twice))).unwrap().len(), 1);
    assert!(!finish(&store, &marker, "after the acknowledgement"));
    assert_eq!(inbox(&reopen(store, dir.path())), []);
}

#[test]
fn notices_keep_the_order_of_their_endings_across_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Store::open(dir.path()).unwrap();
    for number in [3, 1, 2] {
        launch(&store, &marker(number));
        finish(&store, &marker(number), "");
        store = reopen(store, dir.path());
    }
    let order: Vec<_> = inbox(&store).iter().map(|notice| notice.job).collect();
    assert_eq!(order, [3, 1, 2].map(JobId::from_random));
}

#[test]
fn an_interim_notice_is_not_posted_again_even_after_its_acknowledgement() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    launch(&store, &marker(1));
    let notice = Notice::interim(&marker(1).job, 0, NoticeKind::Ready, "");
    let id = notice.id;
    let post = || {
        let notice = notice.clone();
        block_on(store.write(move |ledger| ledger.post(&marker(1).job, Some(0), &notice))).unwrap()
    };
    assert!(post());
    block_on(store.write(move |ledger| ledger.acknowledge(&[id]))).unwrap();
    assert!(!post());
}

#[test]
fn a_forgotten_job_leaves_no_key_behind_and_no_value_was_large() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let mut marker = marker(1);
    marker.key = Some(Key { name: "key".into(), fingerprint: [0; 16], is_chosen: false });
    marker.job.name = Some("name".into());
    launch(&store, &marker);
    finish(&store, &marker, &"x".repeat(50_000));
    let value_sizes = |store: Store| {
        block_on(store.close());
        let copy = tempfile::tempdir().unwrap();
        for file in ["conf", "db"] {
            fs::copy(dir.path().join("store").join(file), copy.path().join(file)).unwrap();
        }
        sled::open(copy.path())
            .unwrap()
            .iter()
            .values()
            .map(|value| value.unwrap().len())
            .collect::<Vec<_>>()
    };
    assert!(value_sizes(store).into_iter().max().is_some_and(|largest| largest <= 4096));

    let store = Store::open(dir.path()).unwrap();
    let id = marker.job.id;
    block_on(store.write(move |ledger| ledger.forget(&ledger.finished(id)?.unwrap()))).unwrap();
    let left = value_sizes(store);
    assert_eq!(left, [8], "only the count of commits stays");
}

#[test]
fn a_store_of_a_newer_format_is_refused_untouched() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("format"), "3\n").unwrap();
    assert!(matches!(
        Store::open(dir.path()),
        Err(Error::NewerFormat { found: 3, supported: 2, .. })
    ));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn a_panic_is_an_error_and_the_store_stays_open_and_locked() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let read = store.read::<(), _>(|_| panic!("out of {}", String::from("cheese")));
    let write = store.write::<(), _>(|_| panic!("out of cheese"));
    store.write_then(|_| Ok(()), |_| panic!("out of cheese"));
    for error in [block_on(read).unwrap_err(), block_on(write).unwrap_err()] {
        assert!(error.to_string().ends_with("it panicked: out of cheese"), "{error}");
    }
    launch(&store, &marker(1));
    assert_eq!(block_on(store.read(|ledger| ledger.markers())).unwrap().len(), 1);
    assert!(matches!(Store::open(dir.path()), Err(Error::Locked { .. })));
}

fn session(name: &str) -> SessionId {
    name.parse().unwrap()
}

#[test]
fn history_goes_by_order_and_not_by_the_clock() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let last_order = || block_on(store.read(|ledger| ledger.last_order())).unwrap();
    assert_eq!(last_order(), 0);
    let (early, late) = (marker(9), Marker { order: 10, ..marker(1) });
    for marker in [&early, &late] {
        launch(&store, marker);
        finish(&store, marker, "");
        assert_eq!(last_order(), marker.order);
    }
    for list in [Ledger::history, Ledger::unacknowledged] {
        let page = block_on(store.read(move |ledger| list(ledger, None, None, 9))).unwrap();
        assert_eq!(page.jobs.iter().map(|job| job.order).collect::<Vec<_>>(), [10, 9]);
    }
}

#[test]
fn several_inboxes_are_read_as_one_in_the_order_of_storing() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    for (number, name) in [(4, "b"), (3, "a"), (9, "other"), (2, "b"), (1, "a")] {
        let mut marker = marker(number);
        marker.job.session = session(name);
        launch(&store, &marker);
        finish(&store, &marker, "");
    }
    let jobs: Vec<_> = inboxes(&store, &["a", "b", "a"]).iter().map(|notice| notice.job).collect();
    assert_eq!(jobs, [4, 3, 2, 1].map(JobId::from_random));
}

#[test]
fn each_link_is_stored_once_and_outlasts_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let links = |store: &Store| block_on(store.read(|ledger| ledger.links())).unwrap();
    for (a, b) in [("a", "b"), ("b", "a"), ("b", "c"), ("c", "d"), ("d", "d")] {
        block_on(store.write(move |ledger| ledger.link(&session(a), &session(b)))).unwrap();
    }
    let store = reopen(store, dir.path());
    assert_eq!(links(&store).len(), 3);
}

#[test]
fn a_settled_notice_stays_gone_though_its_commit_never_came() {
    let (dir, image) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = Store::open(dir.path()).unwrap();
    let [settled, torn] = [1, 2].map(|number| {
        launch(&store, &marker(number));
        finish(&store, &marker(number), "");
        NoticeId::ending(marker(number).job.id)
    });
    // With the storage thread held, a copy of the directory is what a kill would leave.
    let ((release, held), (committed, outcome)) = (mpsc::channel::<()>(), mpsc::channel());
    store.read_then(move |_| Ok(held.recv()), drop);
    store.settle(vec![settled], move |outcome| committed.send(outcome).unwrap());
    let copy = Command::new("cp").arg("-a").arg(dir.path().join(".")).arg(image.path()).status();
    assert!(copy.unwrap().success());
    drop(release);
    outcome.recv().unwrap().unwrap();

    let file = image.path().join("settled");
    fs::write(&file, format!("{}\n{torn}", fs::read_to_string(&file).unwrap())).unwrap();
    for (store, dir) in
        [(reopen(store, dir.path()), &dir), (Store::open(image.path()).unwrap(), &image)]
    {
        assert_eq!(inbox(&store).iter().map(|notice| notice.id).collect::<Vec<_>>(), [torn]);
        assert_eq!(fs::read(dir.path().join("settled")).unwrap(), b"");
    }
}

#[test]
fn the_file_of_settled_notices_stays_small() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    for round in 0..10 {
        let ending = |number: u64| NoticeId::ending(JobId::from_random(round * 100 + number));
        store.settle((0..100).map(ending).collect(), drop);
        assert!(inbox(&store).is_empty());
        assert!(fs::metadata(dir.path().join("settled")).unwrap().len() < 4096);
    }
}

#[test]
fn an_older_format_is_raised_as_the_store_opens() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("format"), "1\n").unwrap();
    Store::open(dir.path()).unwrap();
    assert_eq!(fs::read_to_string(dir.path().join("format")).unwrap(), "2\n");
}

fn result(store: &Store, number: u64) -> Result<String, Error> {
    block_on(store.read(move |ledger| Ok(ledger.result(JobId::from_random(number))?.text)))
}

#[test]
fn only_a_large_result_is_a_file_and_damage_to_that_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let files = [1, 2, 3].map(|number| store.directory().job(JobId::from_random(number)));
    // The third job has left no way to make a file in its directory.
    fs::write(&files[2], "").unwrap();
    for (number, bytes) in [(1, 50 << 10), (2, 500_000), (3, 500_000)] {
        launch(&store, &marker(number));
        finish(&store, &marker(number), &"x".repeat(bytes));
        assert_eq!(result(&store, number).unwrap().len(), bytes);
    }
    assert!(!files[0].exists());
    let file = files[1].join("outlast-result.bin");
    fs::write(&file, &fs::read(&file).unwrap()[..1000]).unwrap();
    let error = result(&store, 2).unwrap_err().to_string();
    assert!(error.contains("outlast-result.bin is damaged"), "{error}");
}

#[test]
fn a_chosen_key_tells_how_its_pruned_job_ended_until_it_expires() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let key = Some(Key { name: "key".into(), fingerprint: [7; 16], is_chosen: true });
    let (marker, job) = (Marker { key, ..marker(1) }, JobId::from_random(1));
    let keyed = || block_on(store.read(|ledger| ledger.keyed(&session("ses"), "key"))).unwrap();
    let expire = |micros| {
        let moment = Timestamp::from_micros(micros);
        block_on(store.write(move |ledger| ledger.expire_keys(moment, 9))).unwrap()
    };
    launch(&store, &marker);
    finish(&store, &marker, "");
    assert_eq!(expire(2000), 0);
    assert_eq!(keyed(), Some(Keyed { job, fingerprint: [7; 16], pruned: None }));

    block_on(store.write(move |ledger| ledger.forget(&ledger.finished(job)?.unwrap()))).unwrap();
    assert_eq!(expire(1000), 0);
    let words = "succeeded after 0ms (it ended at 1970-01-01T00:00:00.001000Z)";
    assert_eq!(keyed(), Some(Keyed { job, fingerprint: [7; 16], pruned: Some(words.into()) }));
    assert_eq!((expire(1001), keyed(), expire(1001)), (1, None, 0));
}

#[test]
fn deleting_a_session_removes_the_kept_keys_of_its_descendants_too() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let sessions = [session("ses"), session("ses").child(1).unwrap(), session("session")];
    for (number, owner) in (1..).zip(&sessions) {
        let key = Some(Key { name: "key".into(), fingerprint: [0; 16], is_chosen: true });
        let mut marker = Marker { key, ..marker(number) };
        marker.job.session = owner.clone();
        launch(&store, &marker);
        finish(&store, &marker, "");
        let forget = move |it: &mut Ledger| it.forget(&it.finished(marker.job.id)?.unwrap());
        block_on(store.write(forget)).unwrap();
    }
    let left = store.write(move |ledger| {
        ledger.remove_kept_keys(&sessions[0])?;
        let kept = sessions.map(|session| ledger.keyed(&session, "key").unwrap().is_some());
        Ok((kept, ledger.expire_keys(Timestamp::from_micros(u64::MAX), 9)?))
    });
    assert_eq!(block_on(left).unwrap(), ([false, false, true], 1));
}

#[test]
#[cfg_attr(windows, ignore = "Windows cannot rename open files, so the store never compacts")]
fn a_store_that_was_just_compacted_is_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    // Many small records cost sled the most room beside their own.
    let fill = store.write(|ledger| {
        (0..6000)
            .try_for_each(|number| ledger.archive(&marker(number), &ToolResult::text("ok"), None))
    });
    block_on(fill).unwrap();
    let thin_out = store.write(|ledger| {
        let jobs = ledger.history(None, None, 4000)?.jobs;
        jobs.iter().try_for_each(|job| ledger.forget(job))
    });
    block_on(thin_out).unwrap();
    // An open file keeps its number from being given to the next one.
    let logs = [(); 3].map(|()| {
        let log = fs::File::open(dir.path().join("store/db")).unwrap();
        block_on(store.compact()).unwrap();
        log
    });
    let [bloated, compacted, after] =
        logs.map(|log| outlast_system::files::identity_of(&log).unwrap());
    assert!(bloated != compacted && compacted == after);
}

#[test]
fn a_store_that_is_never_idle_still_bounds_what_the_next_start_replays() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    // A snapshot is named for the place in sled's log that it reaches.
    let snapshot_reaches = || {
        let names =
            fs::read_dir(dir.path().join("store")).unwrap().map(|it| it.unwrap().file_name());
        let place = |name: &str| u64::from_str_radix(name.strip_prefix("snap.")?, 16).ok();
        names.filter_map(|name| place(name.to_str()?)).max().unwrap_or(0)
    };
    let result = ToolResult::text("x".repeat(50_000));
    for number in 0..300 {
        let result = result.clone();
        block_on(store.write(move |ledger| ledger.archive(&marker(number), &result, None)))
            .unwrap();
    }
    assert!(snapshot_reaches() > 10 << 20);
}
