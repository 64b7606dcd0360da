//! The mcp plugin, against real servers.

use std::{fs, time::Duration};

use futures::{FutureExt as _, StreamExt as _};
use outlast::{
    Answer, Call, Generation, JobHandle, JobState, Policy, Report, Runtime, Session, Shutdown,
    mcp::{McpServer, McpTasks},
};
use rustix::process::Pid;
use serde_json::json;

use crate::{
    harness::{Journal, Place, assert_has, is_gone, only_notice, open, soon, until},
    mcp_server::{NEW, OLD, http, schema, stdio},
};

struct Rig {
    runtime: Runtime,
    session: Session,
    server: McpServer,
    place: Place,
}

impl Rig {
    async fn new(is_remote: bool, revision: &str) -> Self {
        let place = Place::new();
        let server = if is_remote { http(&place, revision).await } else { stdio(&place, revision) };
        let (runtime, session) = place.open().await;
        let generation = Generation::new("mcp.t", 1, server.clone());
        assert_eq!(soon(runtime.activate([generation])).await.unwrap().errors, [].into());
        Self { runtime, session, server, place }
    }

    async fn start(&self, call: Call) -> JobHandle {
        soon(self.session.call(call)).await.unwrap()
    }

    async fn run(&self, call: Call) -> Report {
        soon(self.start(call).await.ended()).await.unwrap()
    }

    async fn pid(&self) -> Pid {
        let report = self.run(call("pid")).await;
        Pid::from_raw(report.result.unwrap().text.parse().unwrap()).unwrap()
    }

    async fn saw(&self, file: &str) {
        until(|| self.place.path(file).exists()).await;
    }

    async fn still_answers(&self) {
        let report = self.run(Call::new("t_echo", json!({"text": "hello"}))).await;
        assert_eq!(report.result.expect("no result").text, "hello");
    }
}

/// Runs `test` over both transports, in both revisions.
async fn on_every_server(test: impl AsyncFn(Rig)) {
    let kinds = [(false, OLD), (false, NEW), (true, OLD), (true, NEW)];
    let run = async |(is_remote, revision)| {
        test(Rig::new(is_remote, revision).await).await;
        println!("passed: remote {is_remote}, revision {revision}");
    };
    futures::future::join_all(kinds.map(run)).await;
}

fn call(tool: &str) -> Call {
    Call::new(format!("t_{tool}"), json!({}))
}

#[tokio::test]
async fn progress_holds_off_the_idle_timeout_but_not_the_timeout() {
    on_every_server(async |rig| {
        let mut policy = Policy::default();
        policy.idle_timeout = Some(Duration::from_secs(1));
        let ticks = || call("tick").policy(policy);
        let (free, bounded) =
            tokio::join!(rig.run(ticks()), rig.run(ticks().timeout(Duration::from_secs(2))));
        assert_eq!(free.job.state, JobState::Succeeded);
        assert_eq!(bounded.job.state, JobState::TimedOut);
        assert_has(bounded.job.error.unwrap(), "past its timeout");
    })
    .await;
}

#[tokio::test]
async fn a_cancel_reaches_the_server_which_stays_usable() {
    on_every_server(async |rig| {
        let job = rig.start(call("hold").background()).await;
        rig.saw("held").await;
        rig.still_answers().await;
        assert!(job.cancel().await.unwrap());
        rig.saw("told").await;
        rig.still_answers().await;
        let report = soon(job.ended()).await.unwrap();
        assert_eq!((report.job.state, &*report.result.unwrap().text), (JobState::Cancelled, ""));
        assert_eq!(report.job.stop_confirmed, Some(false));
    })
    .await;
}

#[tokio::test]
async fn a_replaced_server_finishes_its_call_and_then_exits() {
    let rig = Rig::new(false, NEW).await;
    let old = rig.pid().await;
    let job = rig.start(call("hold")).await;
    rig.saw("held").await;
    soon(rig.runtime.activate([Generation::new("mcp.t", 2, rig.server.clone())])).await.unwrap();
    let new = rig.pid().await;
    assert!(new != old && !is_gone(old));

    fs::write(rig.place.path("go"), "").unwrap();
    assert_eq!(soon(job.ended()).await.unwrap().result.unwrap().text, "released");
    until(|| is_gone(old)).await;
    soon(rig.runtime.activate([])).await.unwrap();
    until(|| is_gone(new)).await;
}

#[tokio::test]
async fn a_server_that_dies_fails_its_calls_with_its_last_words_and_is_restarted() {
    let rig = Rig::new(false, OLD).await;
    let held = rig.start(call("hold")).await;
    rig.saw("held").await;
    for report in [rig.run(call("die")).await, soon(held.ended()).await.unwrap()] {
        assert_eq!(report.job.state, JobState::Failed);
        assert_has(report.job.error.unwrap(), "3), and its stderr ended with:\nout of cheese");
    }
    rig.still_answers().await;
}

#[tokio::test]
async fn garbage_fails_the_call_and_spares_the_server() {
    let rig = Rig::new(false, NEW).await;
    let before = rig.pid().await;
    let error = rig.run(call("garble")).await.job.error.unwrap();
    assert_has(&error, "not MCP");
    assert_has(&error, "<html>");
    assert_eq!(rig.pid().await, before);
}

#[tokio::test]
async fn what_a_server_logs_to_stdout_fails_no_call() {
    let rig = Rig::new(false, NEW).await;
    let before = rig.pid().await;
    fs::write(rig.place.path("noisy"), "").unwrap();
    assert_eq!(rig.pid().await, before);
}

/// A server that exits unless `initialize` comes first, lists one tool, and then runs `rest`.
fn strict_script(rest: &str) -> String {
    let start = r#"
        answer() {
            id=${line#*\"id\":}
            echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":$1}"
        }
        read -r line
        case $line in *'"initialize"'*) ;; *) exit 1 ;; esac
        about='"serverInfo":{"name":"strict","version":"1"},"capabilities":{"tools":{}}'
        answer '{"protocolVersion":"2025-11-25",'"$about}"
        read -r initialized
        read -r line
        answer '{"tools":[{"name":"one","inputSchema":{}}]}'
    "#;
    format!("{start}{rest}")
}

#[tokio::test]
async fn a_server_that_exits_at_discovery_is_started_again_with_the_older_handshake() {
    let place = Place::new();
    let (runtime, _) = place.open().await;
    let server = McpServer::stdio("t", "sh").args(["-c", &strict_script("read -r line")]);
    let activation = soon(runtime.activate([Generation::new("t", 1, server)])).await.unwrap();
    assert_eq!(activation.errors, [].into());
    assert_eq!(runtime.tools().await.unwrap()[0].name, "t_one");
}

#[tokio::test]
async fn a_server_that_outstays_its_input_gets_term_even_behind_a_launcher() {
    let place = Place::new();
    let (runtime, _) = place.open().await;
    let script = strict_script("trap 'touch tidied; exit' TERM; sleep 600 & wait");
    let launcher = ["-c", r#"sh -c "$0"; exit"#, &script];
    let server = McpServer::stdio("t", "sh").args(launcher).cwd(place.path(""));
    let activation = soon(runtime.activate([Generation::new("t", 1, server)])).await.unwrap();
    assert_eq!(activation.errors, [].into());
    soon(runtime.activate([])).await.unwrap();
    until(|| place.path("tidied").exists()).await;
}

#[tokio::test]
async fn an_option_of_the_other_transport_is_refused() {
    let place = Place::new();
    let (runtime, _) = place.open().await;
    let local = Generation::new("a", 1, stdio(&place, NEW).header("x-key", "sesame"));
    let remote = Generation::new("b", 1, http(&place, NEW).await.env("KEY", "sesame"));
    let errors = soon(runtime.activate([local, remote])).await.unwrap().errors;
    assert_has(&errors["a"], "only for an HTTP server");
    assert_has(&errors["b"], "only for a stdio server");
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let place = Place::new();
    let (runtime, _) = place.open().await;
    let quits = McpServer::stdio("a", "sh").args(["-c", "echo no token >&2; exit 1"]);
    let missing = McpServer::stdio("b", place.path("absent"));
    let generations = [Generation::new("a", 1, quits), Generation::new("b", 1, missing)];
    let errors = soon(runtime.activate(generations)).await.unwrap().errors;
    assert_has(&errors["a"], "no token");
    assert_has(&errors["b"], "absent");
}

#[tokio::test]
async fn an_elicitation_is_a_question_of_the_job_that_caused_it() {
    on_every_server(async |rig| {
        let other = rig.start(call("hold")).await;
        rig.saw("held").await;
        let answers =
            [(Answer::Value(json!({"colour": "teal"})), "teal"), (Answer::Deny, "decline")];
        for (answer, heard) in answers {
            let job = rig.start(call("ask")).await;
            let mut questions =
                job.updates().filter_map(async |mut job| job.questions.pop()).boxed();
            let question = soon(questions.next()).await.unwrap();
            assert_eq!(question.prompt, "Which colour?");
            assert_eq!(question.schema.unwrap()["properties"]["colour"]["type"], "string");
            assert_eq!(other.job().questions, []);
            rig.runtime.answer(question.id, answer).await.unwrap();
            assert_has(soon(job.ended()).await.unwrap().result.unwrap().text, heard);
        }
    })
    .await;
}

#[tokio::test]
async fn every_page_of_tools_is_listed_and_changes_are_followed() {
    on_every_server(async |rig| {
        let tools = rig.runtime.tools().await.unwrap();
        assert_eq!(tools.len(), 11);
        assert!(tools.iter().all(|tool| tool.input_schema == schema()));
        rig.run(call("grow")).await;
        soon(async {
            while !rig.runtime.tools().await.unwrap().iter().any(|tool| tool.name == "t_extra") {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        })
        .await;
    })
    .await;
}

#[tokio::test]
async fn input_is_checked_and_results_are_kept_whole() {
    on_every_server(async |rig| {
        let refused = rig.session.call(Call::new("t_echo", json!({"text": [7]}))).await;
        assert_has(refused.err().unwrap(), "text: [7] is not of type");

        let failed = rig.run(call("fail")).await;
        assert_eq!(failed.job.state, JobState::Failed);
        assert_eq!(failed.result.unwrap().text, "no such row");

        let result = rig.run(call("image")).await.result.unwrap();
        assert_eq!(result.structured, Some(json!({"width": 1})));
        let [image, embedded, link] = &result.files[..] else { panic!("{result:?}") };
        assert_eq!(*image, outlast::Attachment::base64("image/png", "AAEC"));
        assert_eq!(embedded.text.as_deref(), Some("words"));
        assert_eq!(link.uri.as_deref(), Some("file:///b.txt"));
    })
    .await;
}

#[tokio::test]
async fn a_silent_server_delays_no_other_tool_and_goes_with_its_children_when_the_runtime_does() {
    let place = Place::new();
    let (runtime, session) = place.open().await;
    let script = "trap '' TERM; sleep 600 & echo $! > new; mv new pid; wait";
    let silent = McpServer::stdio("silent", "sh").args(["-c", script]).cwd(place.path(""));
    let generations = [Generation::new("silent", 1, silent), Journal::default().plugin("quick", 7)];
    let mut activation = runtime.activate(generations).boxed();
    let quick = soon(session.call(Call::new("quick", json!({})))).await.unwrap();
    assert_eq!(soon(quick.ended()).await.unwrap().result.unwrap().text, "7");
    assert!((&mut activation).now_or_never().is_none());

    until(|| place.path("pid").exists()).await;
    let child = fs::read_to_string(place.path("pid")).unwrap().trim().parse().unwrap();
    drop((quick, session, runtime));
    until(|| is_gone(Pid::from_raw(child).unwrap())).await;
}

#[tokio::test]
async fn a_remote_task_is_followed_again_after_a_restart() {
    let rig = Rig::new(true, NEW).await;
    let id = rig.start(call("task").background()).await.id();
    rig.saw("polled").await;
    soon(rig.runtime.shutdown(Shutdown::LeaveJobs)).await.unwrap();
    let search = |word| {
        let mut grep = std::process::Command::new("grep");
        grep.args(["-rq", word]).arg(rig.place.state()).status().unwrap().code()
    };
    assert_eq!((search("/mcp"), search("sesame")), (Some(0), Some(1)));

    let (_runtime, session) =
        open(rig.place.builder().recoverer(McpTasks::new([rig.server]))).await;
    fs::write(rig.place.path("go"), "").unwrap();
    let notice = only_notice(&session, id).await;
    assert_eq!(notice.state, JobState::Succeeded);
    assert_has(notice.text, "task done");
}

#[tokio::test]
async fn a_cancelled_task_is_seen_to_stop() {
    let rig = Rig::new(false, NEW).await;
    let job = rig.start(call("task").background()).await;
    rig.saw("polled").await;
    job.cancel().await.unwrap();
    let job = soon(job.ended()).await.unwrap().job;
    assert_eq!((job.state, job.stop_confirmed), (JobState::Cancelled, Some(true)));
}

#[tokio::test]
async fn a_task_whose_id_comes_after_the_cancel_is_cancelled_too() {
    let rig = Rig::new(false, NEW).await;
    fs::write(rig.place.path("slow"), "").unwrap();
    let job = rig.start(call("task")).await;
    rig.saw("created").await;
    let release = async {
        until(|| job.job().state != JobState::Running).await;
        fs::remove_file(rig.place.path("slow")).unwrap();
    };
    assert!(tokio::join!(job.cancel(), release).0.unwrap());
    let job = soon(job.ended()).await.unwrap().job;
    assert_eq!((job.state, job.stop_confirmed), (JobState::Cancelled, Some(true)));
}
