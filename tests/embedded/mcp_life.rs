//! The life of an MCP server: failing to start, healing, and its instances for projects.

use std::{fs, path::PathBuf, time::Duration};

use futures::FutureExt as _;
use outlast::{
    Activation, Call, Caller, Error, Generation, Runtime, Session, TroubleState, mcp::McpServer,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::{Place, assert_has, is_gone, open, soon, until};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/embedded/mcp_life/server.sh");

struct Rig {
    runtime: Runtime,
    session: Session,
    place: Place,
}

/// What the server says of itself.
#[derive(Debug, PartialEq)]
struct Seen {
    pid: Pid,
    cwd: PathBuf,
    args: String,
    root: String,
    word: String,
}

impl Rig {
    async fn new() -> Self {
        let place = Place::new();
        let (runtime, session) = place.open().await;
        Self { runtime, session, place }
    }

    fn server(&self) -> McpServer {
        McpServer::stdio("t", "sh").args([SCRIPT]).env("STEER", self.place.path(""))
    }

    fn set(&self, file: &str) {
        fs::write(self.place.path(file), "").unwrap();
    }

    fn clear(&self, file: &str) {
        fs::remove_file(self.place.path(file)).unwrap();
    }

    fn directory(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.place.path(name)).unwrap();
        self.place.path(name).canonicalize().unwrap()
    }

    fn starts(&self) -> Vec<PathBuf> {
        let starts = fs::read_to_string(self.place.path("starts")).unwrap_or_default();
        starts.lines().map(Into::into).collect()
    }

    async fn activate(&self, revision: u64, server: McpServer) -> Activation {
        soon(self.runtime.activate([Generation::new("mcp.t", revision, server)])).await.unwrap()
    }

    fn call(&self, tool: &str, directory: &str) -> Call {
        Call::new(tool, json!({})).caller(Caller::default().cwd(self.directory(directory)))
    }

    /// What the server answers, or why the call was refused or failed.
    async fn run(&self, call: Call) -> Result<Seen, String> {
        let job = soon(self.session.call(call)).await.map_err(|error| error.to_string())?;
        let report = soon(job.ended()).await.unwrap();
        report.job.error.map_or(Ok(()), Err)?;
        let text = report.result.unwrap().text;
        let [pid, cwd, args, root, word] = text.split('|').collect::<Vec<_>>()[..] else {
            panic!("{text}")
        };
        let pid = Pid::from_raw(pid.parse().unwrap()).unwrap();
        Ok(Seen { pid, cwd: cwd.into(), args: args.into(), root: root.into(), word: word.into() })
    }

    async fn ask_from(&self, directory: &str) -> Result<Seen, String> {
        self.run(self.call("t_where", directory)).await
    }

    /// Waits until the troubles are in these states, and gives their messages.
    async fn troubles(&self, states: &[TroubleState]) -> String {
        soon(async {
            loop {
                let troubles = self.runtime.troubles().await.unwrap();
                if troubles.iter().map(|trouble| &trouble.state).eq(states) {
                    return troubles.into_iter().map(|trouble| trouble.message).collect();
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        })
        .await
    }
}

#[tokio::test]
async fn a_server_that_fails_its_first_start_says_why_and_heals_unasked() {
    let rig = Rig::new().await;
    rig.set("broken");
    let activation = rig.activate(1, rig.server()).await;
    assert_eq!((activation.failed, activation.started), (vec!["mcp.t".into()], vec![]));
    assert_has(&activation.errors["mcp.t"], "no token");
    assert_has(rig.ask_from("a").await.unwrap_err(), "no token");
    assert_has(rig.troubles(&[TroubleState::Retrying]).await, "no token");
    assert_has(&rig.activate(1, rig.server()).await.errors["mcp.t"], "no token");
    let other = rig.session.call(Call::new("u_where", json!({}))).await;
    assert!(matches!(other, Err(Error::UnknownTool { .. })));

    rig.clear("broken");
    rig.troubles(&[]).await;
    assert_eq!(rig.runtime.tools().await.unwrap().len(), 2);
    let before = rig.ask_from("a").await.unwrap();
    assert_eq!(rig.activate(1, rig.server()).await.kept, ["mcp.t"]);
    assert_eq!(rig.ask_from("a").await.unwrap(), before);
    assert_has(rig.run(rig.call("t_other", "a")).await.unwrap_err(), "unknown tool");
}

#[tokio::test]
async fn a_server_that_dies_is_in_trouble_and_each_call_tries_it_at_once() {
    let rig = Rig::new().await;
    rig.activate(1, rig.server()).await;
    let pid = rig.ask_from("a").await.unwrap().pid;
    rig.set("broken");
    kill_process(pid, Signal::KILL).unwrap();
    rig.troubles(&[TroubleState::Retrying]).await;
    // So many failures make the pause half a minute, and several pauses outlast a test's patience.
    soon(async {
        for _ in 0..12 {
            assert_has(rig.ask_from("a").await.unwrap_err(), "no token");
        }
    })
    .await;
    rig.clear("broken");
    rig.ask_from("a").await.unwrap();
    assert_eq!(rig.runtime.troubles().await.unwrap(), []);
}

#[tokio::test]
async fn a_server_that_hangs_is_given_up_at_its_start_timeout_and_tried_again() {
    let hang = async |(file, cause)| {
        let rig = Rig::new().await;
        rig.set(file);
        let activation = rig.activate(1, rig.server().start_timeout(Duration::from_secs(3))).await;
        assert_has(&activation.errors["mcp.t"], cause);
        assert_has(&activation.errors["mcp.t"], "start_timeout");
        rig.clear(file);
        rig.troubles(&[]).await;
        rig.ask_from("a").await.unwrap();
    };
    let hangs = [("mute", "handshake within 3s"), ("unlisted", "list its tools within 3s")];
    futures::future::join_all(hangs.map(hang)).await;
}

#[tokio::test]
async fn a_slow_server_outlasts_the_plugin_timeout_and_holds_up_only_its_own_calls() {
    let place = Place::new();
    let (runtime, session) = open(place.builder().plugin_timeout(Duration::from_secs(1))).await;
    let rig = Rig { runtime, session, place };
    rig.set("mute");
    let slow = Generation::new("mcp.t", 1, rig.server());
    let mut activation = rig.runtime.activate([slow]).boxed();
    rig.troubles(&[TroubleState::Starting]).await;
    assert_has(rig.run(rig.call("typo", "a")).await.unwrap_err(), "unknown tool");
    let release = async {
        tokio::time::sleep(Duration::from_millis(1500)).await;
        assert!((&mut activation).now_or_never().is_none());
        rig.clear("mute");
    };
    tokio::join!(rig.ask_from("a"), release).0.unwrap();
    assert_eq!(soon(activation).await.unwrap().started, ["mcp.t"]);
}

#[tokio::test]
async fn a_starting_server_can_be_removed() {
    let rig = Rig::new().await;
    rig.set("mute");
    let first = rig.runtime.activate([Generation::new("mcp.t", 1, rig.server())]);
    until(|| !rig.starts().is_empty()).await;
    assert_eq!(soon(rig.runtime.activate([])).await.unwrap().stopped, ["mcp.t"]);
    assert_eq!(soon(first).await.unwrap().failed, ["mcp.t"]);
    assert_eq!(rig.runtime.troubles().await.unwrap(), []);
}

#[tokio::test]
async fn a_revision_that_fails_gives_way_to_one_that_worked_and_to_no_other() {
    let rig = Rig::new().await;
    let wrong = |name| McpServer::stdio("t", rig.place.path(name));
    rig.activate(1, wrong("first")).await;
    rig.activate(2, wrong("second")).await;
    assert_has(rig.troubles(&[TroubleState::Retrying]).await, "second");

    rig.activate(3, rig.server().env("WORD", "third")).await;
    assert_has(&rig.activate(4, wrong("fourth")).await.errors["mcp.t"], "fourth");
    assert_eq!(rig.ask_from("a").await.unwrap().word, "third");
    assert_has(rig.troubles(&[TroubleState::Failed]).await, "fourth");

    rig.set("broken");
    rig.activate(5, rig.server().env("WORD", "fifth")).await;
    rig.clear("broken");
    rig.troubles(&[]).await;
    assert_eq!(rig.ask_from("a").await.unwrap().word, "fifth");
}

#[tokio::test]
async fn each_project_has_its_own_instance_with_the_project_as_its_root() {
    let rig = Rig::new().await;
    let server = rig.server().args(["${projectDir}"]).env("WORD", "${projectDir}:${projectDir}");
    assert_eq!(rig.activate(1, server.per_project()).await.errors, [].into());
    let empty = rig.directory("state/no-project");
    assert_eq!(rig.starts(), std::slice::from_ref(&empty));

    rig.directory("a/.git");
    let (a, b) = (rig.ask_from("a/deep").await.unwrap(), rig.ask_from("b c").await.unwrap());
    assert_eq!([&a.cwd, &b.cwd], [&rig.directory("a"), &rig.directory("b c")]);
    let path = b.cwd.to_str().unwrap();
    assert_eq!(b.root, format!("file://{}", path.replace(' ', "%20")));
    assert_eq!((&*b.args, b.word), (path, format!("{path}:{path}")));
    assert_eq!(rig.ask_from("a").await.unwrap(), a);

    for caller in [Caller::default(), Caller::default().cwd("/")] {
        let seen = rig.run(Call::new("t_where", json!({})).caller(caller)).await.unwrap();
        assert_eq!(seen.cwd, empty);
    }
}

#[tokio::test]
async fn a_directory_that_the_settings_name_is_respected() {
    let rig = Rig::new().await;
    let (elsewhere, inner) = (rig.directory("elsewhere"), rig.directory("a/inner"));
    rig.activate(1, rig.server().per_project().cwd(&elsewhere)).await;
    let seen = rig.ask_from("a").await.unwrap();
    assert_eq!((&seen.cwd, &*seen.root), (&elsewhere, ""));
    assert_eq!(rig.ask_from("b").await.unwrap(), seen);

    rig.activate(2, rig.server().per_project().args([&elsewhere])).await;
    let seen = rig.ask_from("a").await.unwrap();
    assert_eq!((seen.cwd, &*seen.root), (rig.directory("a"), ""));

    soon(rig.runtime.activate([])).await.unwrap();
    rig.activate(3, rig.server().per_project().cwd("inner")).await;
    assert_eq!(rig.ask_from("a").await.unwrap().cwd, inner);

    rig.activate(4, rig.server().args(["${projectDir}"])).await;
    let seen = rig.ask_from("a").await.unwrap();
    assert_eq!((seen.cwd, &*seen.args), (std::env::current_dir().unwrap(), "${projectDir}"));
}

#[tokio::test]
async fn a_project_in_which_the_server_fails_spoils_no_other() {
    let rig = Rig::new().await;
    let unfit = Caller::default().cwd(rig.directory("a"));
    rig.set("a/unfit");
    let generation = Generation::new("mcp.t", 1, rig.server().per_project());
    assert_eq!(soon(rig.runtime.activate_for(unfit, [generation])).await.unwrap().failed.len(), 1);
    let listed = rig.runtime.tools_for(Caller::default().cwd(rig.directory("b"))).await;
    assert_eq!(listed.unwrap().len(), 2);
    rig.ask_from("b").await.unwrap();
    assert_has(rig.ask_from("a").await.unwrap_err(), rig.directory("a").to_str().unwrap());
}

#[tokio::test]
async fn an_idle_instance_is_stopped_and_a_busy_one_is_not() {
    let rig = Rig::new().await;
    rig.activate(1, rig.server().per_project().stop_when_idle(Duration::from_millis(200))).await;
    let meanwhile = async {
        until(|| rig.place.path("held").exists()).await;
        let idle = rig.ask_from("b").await.unwrap().pid;
        until(|| is_gone(idle)).await;
        assert_ne!(rig.ask_from("b").await.unwrap().pid, idle);
        // The busy instance is still its project's: a second call starts no other.
        let queued = soon(rig.session.call(rig.call("t_where", "a"))).await.unwrap();
        rig.ask_from("c").await.unwrap();
        assert_eq!(rig.starts().iter().filter(|it| **it == rig.directory("a")).count(), 1);
        queued.cancel().await.unwrap();
        soon(queued.ended()).await.unwrap();
        rig.set("go");
    };
    let busy = tokio::join!(rig.run(rig.call("t_hold", "a")), meanwhile).0.unwrap().pid;
    until(|| is_gone(busy)).await;
    assert_eq!(rig.runtime.tools().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_cleared_environment_has_only_what_is_given_and_its_path_finds_the_command() {
    let rig = Rig::new().await;
    let bin = rig.directory("bin");
    std::os::unix::fs::symlink("/bin/sh", bin.join("own-shell")).unwrap();
    let script = format!("WORD=${{CARGO_MANIFEST_DIR-none}} . {SCRIPT}");
    let server = McpServer::stdio("t", "own-shell").args(["-c", &script]).env_clear();
    let server = server.env("PATH", format!("{}:/usr/bin:/bin", bin.display()));
    rig.activate(1, server.env("STEER", rig.place.path(""))).await;
    assert_eq!(rig.ask_from("a").await.unwrap().word, "none");
}
