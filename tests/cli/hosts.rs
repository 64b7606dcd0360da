//! The command line in the directory of a host that embeds the runtime. This process is the host.

use std::{future::pending, time::Duration};

use outlast::{
    Builder, Call, Durable, Error, Generation, JobState, Permission, Retention, Runtime, Shutdown,
    Spec,
    shell::{Keeper, Shell},
};
use serde_json::json;

use crate::harness::*;

fn shell() -> Shell {
    Shell::new(Keeper::at(OUTLAST))
}

fn builder(world: &World) -> Builder {
    Runtime::builder(&world.state).recoverer(shell())
}

async fn with_shell(runtime: Runtime) -> Runtime {
    runtime.activate([Generation::new("shell", 1, shell())]).await.unwrap();
    runtime
}

/// Starts a job of the host's own that never ends by itself, and gives its id.
async fn endless(runtime: &Runtime, spec: Spec) -> String {
    let session = runtime.session(World::SESSION).unwrap();
    let job = session.spawn(spec.background(), async |_| pending::<Result<(), _>>().await);
    job.await.unwrap().id().to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_line_sees_and_acts_on_the_jobs_of_a_host_that_serves() {
    let world = World::new();
    let runtime = with_shell(outlast::serve(builder(&world)).await.unwrap()).await;
    let job = endless(&runtime, Spec::new("index")).await;
    assert_eq!(world.daemon(), std::process::id());
    assert_fields!(world.json(&["list"])[0], {"id": job, "tool": "index", "state": "running"});
    world.run(&["run", "--", "echo hi; exit 7"]).exits(7).prints("hi\n");

    world.run(&["--session", "other", "cancel", &job]).exits(0);
    let inbox = runtime.session(World::SESSION).unwrap().inbox().await.unwrap();
    let told: Vec<_> = inbox.iter().map(|notice| (notice.job.to_string(), notice.state)).collect();
    assert_eq!(told, [(job, JobState::Cancelled)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_is_neither_stopped_nor_reloaded_and_its_jobs_go_on() {
    for serves in [true, false] {
        let world = World::new();
        let runtime = match serves {
            true => outlast::serve(builder(&world)).await.unwrap(),
            false => builder(&world).open().await.unwrap(),
        };
        let job = endless(&runtime, Spec::new("index")).await;
        let pid = format!("(pid {})", std::process::id());
        for args in [&["stop"][..], &["stop", "--cancel-jobs"]] {
            world.run(args).exits(125).says(&pid).says("Nothing was stopped");
        }
        if serves {
            assert_eq!(world.http("POST /v1/stop", r#"{"cancel_jobs": true}"#).0, 409);
            world.run(&["reload"]).exits(125).says("only that program can change its tools");
        } else {
            world.run(&["list"]).exits(125).says(&pid).says("`outlast::serve`");
        }
        let job = runtime.job_handle(job.parse().unwrap()).await.unwrap();
        assert_eq!(job.job().state, JobState::Running);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_socket_does_not_keep_a_runtime_open_and_goes_with_it() {
    let world = World::new();
    let socket = world.state.join("daemon.sock");
    let runtime = outlast::serve(builder(&world)).await.unwrap();
    std::fs::remove_file(&socket).unwrap();
    assert_eq!(world.daemon(), std::process::id(), "the socket is back");
    drop(runtime);
    until("the socket is gone", || !socket.exists());
    outlast::serve(builder(&world)).await.unwrap().shutdown(Shutdown::LeaveJobs).await.unwrap();
    until("the socket is gone again", || !socket.exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hosts_permission_hook_decides_on_other_programs_work() {
    let world = World::new();
    let denying = builder(&world).permission(async |_| Permission::Deny);
    let _runtime = outlast::serve(denying).await.unwrap();
    assert_fields!(world.http("GET /v1/external/rules", "").1, {"register_first": true});
    assert_eq!(world.http("POST /v1/sessions/test/external", r#"{"tool": "index"}"#).0, 403);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_look_at_the_directory_of_a_host_that_is_away_neither_locks_it_out_nor_harms_its_jobs() {
    let world = World::new();
    world.configure("[retention]\nmax_age = \"1ms\"");
    let forever = Retention::default().max_age(Duration::MAX);
    let runtime = with_shell(builder(&world).retention(forever).open().await.unwrap()).await;
    let session = runtime.session(World::SESSION).unwrap();
    let launch = async |command: String| {
        let input = json!({"command": command, "workdir": world.path("")});
        session.call(Call::new("shell", input).background()).await.unwrap().id()
    };
    let (old, running) = (launch("true".into()).await, launch(gate("go") + "; exit 7").await);
    session.wait(old).await.unwrap().1.ack().await.unwrap();
    // The daemon has no recoverer for this kind.
    let foreign = endless(&runtime, Spec::new("index").durable(Durable::new("own", 1, []))).await;
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();

    for serves in [false, true] {
        assert_eq!(world.json(&["list"]).as_array().unwrap().len(), 2);
        assert_fields!(world.json(&["prune"]), {"removed": 0});
        let guest = world.daemon();
        let runtime = match serves {
            true => outlast::serve(builder(&world)).await.unwrap(),
            false => builder(&world).open().await.unwrap(),
        };
        until("the daemon has exited", || !is_alive(guest));
        let recovered = runtime.recovered().jobs.iter().map(|it| it.job.id.to_string());
        assert_eq!(recovered.collect::<Vec<_>>(), [running.to_string(), foreign.clone()]);
        runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
    }

    // A verb that is waiting goes over from the daemon to the host.
    let waiting = world.spawn(&["wait", &running.to_string()]);
    world.daemon();
    let _runtime = outlast::serve(builder(&world)).await.unwrap();
    world.open("go");
    waiting.finish().exits(7);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_daemon_keeps_a_directory_of_its_own_and_locked_says_what_to_do() {
    let world = World::new();
    let is_kept_by = async |daemon: u32| {
        let refusal = builder(&world).open().await.unwrap_err();
        assert!(matches!(refusal, Error::Locked { pid, .. } if pid == Some(daemon)), "{refusal}");
        for part in [&format!("the daemon (pid {daemon})"), "`outlast::Client`", "`outlast stop"] {
            assert!(refusal.to_string().contains(part), "{refusal}");
        }
        world.run(&["stop"]).exits(0);
    };
    is_kept_by(world.daemon()).await;

    let host = builder(&world).open().await.unwrap();
    let refusal = outlast::serve(builder(&world)).await.unwrap_err().to_string();
    let program = std::env::current_exe().unwrap();
    assert!(refusal.contains(program.file_name().unwrap().to_str().unwrap()), "{refusal}");
    host.shutdown(Shutdown::LeaveJobs).await.unwrap();

    // A daemon that is started with `outlast serve` takes the directory over, for later daemons
    // too.
    let by_hand = world.spawn(&["serve"]);
    by_hand.await_remark("serving on");
    is_kept_by(world.daemon()).await;
    is_kept_by(world.daemon()).await;
}
