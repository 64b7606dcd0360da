//! A state directory of each storage format, which every later version must open whole.
//!
//! Never write a fixture again once its format is released. Add one for the next format.

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, SystemTime},
};

use outlast::{
    Attachment, BoxError, Builder, Call, Context, Durable, Ending, Generation, JobId, JobQuery,
    NoticeKind, Policy, Retention, Runtime, Session, Spec, ToolResult, Work,
    subagent::{Driver, Subagents, Turn},
};
use serde_json::{Value, json};

use crate::{damage::database, harness::*};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Never finishes a first turn, and answers a resumed one with its prompt.
struct Parrot(Gate);

impl Driver for Parrot {
    async fn run_turn(&self, _: Turn) -> Result<String, BoxError> {
        self.0.open();
        std::future::pending().await
    }

    async fn resume(&self, turn: Turn) -> Result<String, BoxError> {
        Ok(turn.prompt.unwrap())
    }
}

async fn open_for_good(builder: Builder, turn_began: Gate) -> (Runtime, Session) {
    let for_good = Retention::default().max_age(Duration::MAX);
    let subagents = Subagents::new(Parrot(turn_began));
    let (runtime, session) =
        open(builder.retention(for_good).recoverer(shell()).recoverer(subagents.clone())).await;
    runtime
        .activate([Generation::new("shell", 1, shell()), Generation::new("subagent", 1, subagents)])
        .await
        .unwrap();
    (runtime, session)
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

fn keyed() -> Call {
    let result = ToolResult::structured(json!({"rows": vec!["é"; 2000]}))
        .with_file(Attachment::base64("image/png", "AA=="))
        .with_metadata(json!({"cached": true}));
    Call::from(Work::new(Spec::new("chart"), async |_| Ok(result)))
        .key("key")
        .name("chart")
        .call_id("call_1")
}

/// A call whose job has ended long enough ago to be pruned.
fn long_ago(spec: Spec) -> Call {
    let mut ending = Ending::succeeded();
    ending.at = Some((SystemTime::now() - Duration::from_secs(10 * 24 * 3600)).into());
    ending.result = Some(ToolResult::text("old news"));
    Work::new(spec, async |_| Ok(ending)).into()
}

/// Later versions may add fields.
#[track_caller]
fn assert_holds(found: &Value, stored: &Value) {
    match stored.as_object() {
        Some(fields) => fields.iter().for_each(|(name, value)| assert_holds(&found[name], value)),
        None => assert_eq!(found, stored),
    }
}

/// A place with a copy of a fixture's state, and what is expected of that.
fn unpack(name: &str) -> (Place, Value) {
    let (place, fixture) = (Place::new(), Path::new(FIXTURES).join(name));
    copy(&fixture.join("state"), &place.state());
    (place, serde_json::from_slice(&fs::read(fixture.join("expected.json")).unwrap()).unwrap())
}

#[tokio::test]
async fn a_store_of_format_1_opens_whole() {
    opens_whole("format-1", 6, 5).await;
}

#[tokio::test]
async fn a_store_of_format_2_opens_whole() {
    let (_place, session) = opens_whole("format-2", 8, 6).await;
    session.call(long_ago(Spec::new("task")).key("kept")).await.unwrap_err();
}

/// Checks a fixture that has this many finished jobs and notices.
async fn opens_whole(name: &str, finished_jobs: usize, notices: usize) -> (Place, Session) {
    let (place, expected) = unpack(name);
    let (runtime, session) = open_for_good(place.builder(), Gate::default()).await;
    let report = async |id: JobId| runtime.job_handle(id).await.unwrap();

    let finished = expected["finished"].as_array().unwrap();
    for stored in finished {
        let job = report(serde_json::from_value(stored["id"].clone()).unwrap()).await;
        assert_holds(&json!(job.report().await.unwrap()), stored);
    }
    let pending = [
        ("running", json!({"state": "interrupted", "output": "so far\n", "ready": true})),
        ("waiting", json!({"state": "interrupted", "questions": []})),
        ("stopping", json!({"state": "cancelled", "stop_confirmed": false, "stopped_by": "main"})),
        (
            "exited",
            json!({"state": "failed", "exit_code": 7, "output": "before\n", "background": true}),
        ),
        ("subagent", json!({"state": "succeeded"})),
    ];
    for (name, state) in &pending {
        let job = report(session.resolve(name).await.unwrap()).await;
        assert_holds(&json!(soon(job.ended()).await.unwrap()), state);
    }
    assert_eq!(
        runtime.job(session.resolve("foreign").await.unwrap()).await.unwrap().state,
        outlast::JobState::Running
    );

    let (inbox, stored) = (session.inbox().await.unwrap(), expected["notices"].as_array().unwrap());
    assert_eq!(
        (finished.len(), stored.len(), inbox.len()),
        (finished_jobs, notices, notices + pending.len())
    );
    inbox.iter().zip(stored).for_each(|(found, stored)| assert_holds(&json!(found), stored));
    assert_has(
        &inbox.iter().find(|notice| notice.text.contains("`delegated`")).unwrap().text,
        "the stored prompt",
    );
    assert_eq!(session.call(keyed()).await.unwrap().id(), session.resolve("chart").await.unwrap());
    (place, session)
}

/// Format 1 kept a result of any size in the store, in pieces.
#[tokio::test]
async fn the_room_of_a_large_result_of_format_1_comes_back_when_it_is_pruned() {
    const LENGTH: u32 = 8 << 20;
    let (place, expected) = unpack("format-1");
    let job: JobId = serde_json::from_value(expected["notices"][3]["job"].clone()).unwrap();
    let text = "line of text...\n".repeat(LENGTH as usize / 16);
    let record = [&[1, 252], &LENGTH.to_le_bytes()[..], text.as_bytes(), &[0; 3]].concat();
    let (database, mut pieces) = (database(&place).await, record.chunks(3 * 1024));
    let (first, later) = (pieces.next().unwrap(), pieces.len() as u16);
    database.insert(format!("r/{job}"), [&later.to_be_bytes(), first].concat()).unwrap();
    for (index, piece) in (1_u32..).zip(pieces) {
        let key = [format!("c/r/{job}\0").as_bytes(), &index.to_be_bytes()].concat();
        database.insert(key, piece).unwrap();
    }
    database.flush().unwrap();
    drop(database);

    let (runtime, session) = open_for_good(place.builder(), Gate::default()).await;
    let result = async || {
        runtime.job_handle(job).await.unwrap().report().await.unwrap().result.unwrap().text
    };
    assert!(result().await == text);
    runtime.prune(Retention::default().max_size(0)).await.unwrap();
    assert!(fs::metadata(place.state().join("store/db")).unwrap().len() <= 1 << 20);
    assert_has(result().await, "was pruned");
    assert_holds(&json!(session.inbox().await.unwrap()[3]), &expected["notices"][3]);
    // Its job is gone, but a key of format 1 counts as chosen.
    session.call(keyed()).await.unwrap_err();
}

#[tokio::test]
#[ignore = "writes the fixture of a new format into the directory OUTLAST_FIXTURE"]
async fn write_a_fixture() {
    let (target, place, turn_began) =
        (std::env::var("OUTLAST_FIXTURE").unwrap(), Place::new(), Gate::default());
    let (runtime, session) = open_for_good(place.builder(), turn_began.clone()).await;
    let launch = async |call: Call| session.call(call).await.unwrap();
    let endless = |spec| Call::from(Work::new(spec, |_| std::future::pending::<Result<(), _>>()));

    launch(keyed()).await.await.unwrap();
    let told = launch(Work::new(background(), async |_| Ok("told")).into()).await.id();
    only_notice(&session, told).await;
    // Only the key is left of the first job. The second keeps everything but its result.
    launch(long_ago(Spec::new("task")).key("kept")).await.await.unwrap();
    launch(long_ago(background())).await.ended().await.unwrap();
    runtime.prune(Retention::default()).await.unwrap();
    let large = ToolResult::text("large").with_file(Attachment::text("a.txt", "x".repeat(66_000)));
    launch(Call::from(Work::new(Spec::new("task"), async |_| Ok(large))).key("large"))
        .await
        .await
        .unwrap();
    launch(endless(background())).await.cancel().await.unwrap();
    let _ =
        launch(endless(background().policy(Policy::default().timeout(Duration::from_millis(1)))))
            .await;
    let _ =
        launch(Work::new(background(), async |_| Ok(Ending::interrupted("it was lost"))).into())
            .await;
    let _ = launch(
        Call::new("shell", json!({"command": "printf 'a\\377\\n'; exit 3", "workdir": "/"}))
            .background(),
    )
    .await;
    runtime.drain(None).await.unwrap();
    let mut finished = Vec::new();
    for job in runtime.jobs(JobQuery::all_sessions().with_history()).await.unwrap().jobs {
        finished.push(json!(runtime.job_handle(job.id).await.unwrap().report().await.unwrap()));
        finished.last_mut().unwrap().as_object_mut().unwrap().remove("log_path");
    }

    let running =
        launch(Call::from(Work::new(background().name("running"), async |cx: Context| {
            cx.write("so far\n")?;
            cx.notify(0, NoticeKind::Ready, "up".into()).await?;
            std::future::pending::<Result<(), _>>().await
        })))
        .await;
    until(|| running.job().ready).await;
    let notices = session.inbox().await.unwrap();
    let waiting = launch(
        Work::new(background().name("waiting"), async |cx: Context| {
            Ok(cx.ask("Which?", None).await.map(drop)?)
        })
        .into(),
    )
    .await;
    until(|| !waiting.job().questions.is_empty()).await;
    let _ = launch(endless(
        background().name("foreign").durable(Durable::new("foreign", 9, "payload")),
    ))
    .await;
    let _ = launch(
        Call::new("subagent", json!({"prompt": "the stored prompt", "description": "delegated"}))
            .name("subagent")
            .background(),
    )
    .await;
    turn_began.passed().await;
    let command = "echo before; read -r _ < \"$GATE\"; exit 7";
    let input = json!({"command": command, "workdir": "/", "env": {"GATE": place.path("fifo")}});
    let exited = launch(Call::new("shell", input).name("exited"));
    assert!(Command::new("mkfifo").arg(place.path("fifo")).status().unwrap().success());
    let exited = exited.await;
    let stopping = launch(endless(background().name("stopping").graceful())).await;
    tokio::select! {
        _ = session.cancel(stopping.id()) => unreachable!("it ignores the stop"),
        () = until(|| stopping.job().state == outlast::JobState::Stopping) => {}
    }
    // A read comes after every earlier write. Then the runtime stops as a crash would stop it.
    session.inbox().await.unwrap();
    let mut events = Box::pin(runtime.events());
    drop((runtime, session));
    while futures::StreamExt::next(&mut events).await.is_some() {}
    fs::write(place.path("fifo"), "\n").unwrap();
    place.ending_recorded(exited.id()).await;

    for job in fs::read_dir(place.state().join("jobs")).unwrap() {
        let directory = job.unwrap().path();
        ["control", "process.json"]
            .iter()
            .for_each(|file| drop(fs::remove_file(directory.join(file))));
    }
    for file in ["lock", "store.reserve"] {
        fs::remove_file(place.state().join(file)).unwrap();
    }
    fs::create_dir(&target).unwrap();
    copy(&place.state(), &Path::new(&target).join("state"));
    fs::write(
        Path::new(&target).join("expected.json"),
        json!({"finished": finished, "notices": notices}).to_string(),
    )
    .unwrap();
}
