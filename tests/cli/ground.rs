//! A job has its caller's priority and limits, and none of whoever started the daemon.

use std::{fs, os::unix::process::CommandExt as _, process::Stdio};

use outlast_client::{Client, Home, Program};
use outlast_protocol::wire::CallRequest;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

/// Prints the priority, the processors and two limits of the shell that runs it.
const GROUND: &str =
    "echo $(nice) $(grep Cpus_allowed_list /proc/self/status) $(ulimit -Ht) $(ulimit -St)";

/// The command prefix that applies restrictions which no test process starts with.
fn restricted() -> Vec<String> {
    let cpus = rustix::thread::sched_getaffinity(None).unwrap();
    let cpu = (0..).find(|&cpu| cpus.is_set(cpu)).unwrap();
    format!("nice -n 3 taskset -c {cpu} prlimit --cpu=5000:6000")
        .split(' ')
        .map(Into::into)
        .collect()
}

fn bare(wrapper: &[String], world: &World) -> String {
    Running::new(&mut world.under(wrapper, "sh", &["-c", GROUND])).finish().exits(0).stdout
}

fn children_of(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists
        .flat_map(|list| {
            list.split_whitespace().map(|pid| pid.parse().unwrap()).collect::<Vec<_>>()
        })
        .collect()
}

#[test]
fn each_face_gives_a_job_its_own_callers_ground_whoever_started_the_daemon() {
    let (plain, restricted) = (vec!["env".to_owned()], restricted());
    for [starter, caller] in [[&plain, &restricted], [&restricted, &plain]] {
        let world = World::new();
        world.run_under(starter, &["status"]).exits(0);
        let expected = bare(caller, &world);
        assert_ne!(expected, bare(starter, &world));

        world.run_under(caller, &["run", "--", GROUND]).exits(0).prints(&expected);
        let script =
            json!({"code": format!("return await tools.shell({})", json!({"command": GROUND}))});
        world.run_under(caller, &["call", "execute", &script.to_string()]).prints(&expected);

        let options = json!({"name": "oc", "shell": "sh", "background": false, "timeout_ms": 0});
        let mut shim = world.under(caller, OUTLAST, &["-c", GROUND]);
        Running::new(shim.env("OUTLAST_SHIM", options.to_string())).finish().prints(&expected);
        assert_eq!(world.mcp_call(caller, "shell", json!({"command": GROUND})), expected);
    }
}

#[test]
#[ignore = "needs curl; tests/sandboxes runs it"]
fn a_program_that_calls_over_http_has_its_limits_copied() {
    let world = World::new();
    let call = json!({"tool": "shell", "input": {"command": GROUND}, "caller": {"cwd": "/"}});
    let reply = world.post_under(&restricted(), &call);
    assert_eq!(reply["output"], bare(&restricted(), &world));
}

#[test]
fn a_kill_of_the_clients_whole_tree_spares_its_job_and_the_daemon_that_it_started() {
    let world = World::new();
    let script = format!("echo $$ > pid; {}; exit 7", gate("go"));
    let mut client = world.command(&["run", "--", &script]);
    let mut client = client.process_group(0).stdout(Stdio::null()).spawn().unwrap();
    let (job, daemon) = (world.pid_in("pid"), world.daemon());

    let mut tree = vec![client.id()];
    while let Some(pid) = tree.pop() {
        tree.extend(children_of(pid));
        signal(pid, Signal::KILL);
    }
    client.wait().unwrap();
    assert!(is_alive(job));
    world.open("go");
    assert_fields!(world.only_notice(), {"exit_code": 7});
    assert_eq!(world.daemon(), daemon);
}

#[test]
fn a_nursery_runs_nothing_for_a_call_that_is_refused_and_exits() {
    for (permission, answer) in [("deny", None), ("ask", Some("deny"))] {
        let world = World::new();
        world.configure(&format!("[tool.shell]\npermission = \"{permission}\""));
        world.daemon();
        // An unusual limit, which the nursery inherits, tells it from those of other tests.
        let mark = 1_000_000 + world.daemon();
        let wrapper = ["prlimit".to_owned(), format!("--cpu={mark}")];
        let nurseries = || {
            let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
            let has_mark =
                |limits: String| limits.contains(&format!("Max cpu time              {mark} "));
            processes
                .filter(|it| {
                    fs::read_to_string(it.join("limits")).is_ok_and(has_mark)
                        && is_alive(it.file_name().unwrap().to_str().unwrap().parse().unwrap_or(0))
                })
                .count()
        };
        let ran = world.run_under(&wrapper, &["start", "--name", "it", "--", "touch ran"]);
        match answer {
            None => drop(ran.exits(125)),
            Some(answer) => {
                world.only_notice();
                assert_eq!(nurseries(), 1);
                world.run(&["answer", "it", answer]).exits(0);
            }
        }
        until("the nursery has exited", || nurseries() == 0);
        assert!(!world.path("ran").exists());
    }
}

#[test]
fn a_callers_limit_on_file_size_costs_output_and_not_the_job() {
    let world = World::new();
    world.daemon();
    // The smaller leaves no room for the keeper's own record of the ending.
    for limit in [8192, 32] {
        let wrapper = ["prlimit".to_owned(), format!("--fsize={limit}")];
        let script = "echo $PPID > keeper; seq 20000; exit 7";
        let job = world.run_under(&wrapper, &["start", "--", script]).exits(0).stdout;
        let ended = world.ended(job.trim());
        assert_fields!(ended, {"state": "failed", "exit_code": 7});
        assert!(ended["error"].as_str().unwrap().contains("of its output was lost"), "{ended}");
        until("the keeper has exited", || !is_alive(world.pid_in("keeper")));
    }
}

#[test]
fn the_jobs_of_many_killed_keepers_are_all_stopped_before_they_are_reported() {
    let world = World::new();
    // One process of each job has no variable to be known by, and has lost its parent.
    let script = |n| {
        format!(
            "(env -i sleep 300 & echo $! > bare{n}); echo $PPID > keeper{n}; echo $$ > main{n}; exec sleep 300"
        )
    };
    let jobs: Vec<_> = (0..40).map(|n| world.start(&script(n))).collect();
    let pids =
        |name: &str| (0..40).map(|n| world.pid_in(&format!("{name}{n}"))).collect::<Vec<_>>();
    let (main, bare) = (pids("main"), pids("bare"));
    pids("keeper").into_iter().for_each(|keeper| signal(keeper, Signal::KILL));
    for (n, job) in jobs.iter().enumerate() {
        assert_fields!(world.ended(job), {"state": "interrupted"});
        assert!(!is_alive(main[n]) && !is_alive(bare[n]), "{job}");
    }
}

#[test]
fn a_job_that_restarted_its_daemon_takes_no_mcp_server_with_it() {
    let world = World::new();
    let mock = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/mcp_face/mock.sh");
    let server = format!("echo $$ > {}; exec sh {mock}", world.path("server").display());
    world.configure(&format!("[mcp.mock]\ncommand = \"sh\"\nargs = {}", json!(["-c", server])));
    world.json(&["tools"]);
    // A daemon in the foreground keeps the environment that it was given.
    let script = format!(
        "{OUTLAST} stop; rm server; setsid {OUTLAST} serve 2> said & \
         until grep -q serving said && [ -s server ]; do sleep 0.01; done; \
         echo $PPID > keeper; sleep 300 & echo $! > left"
    );
    let job = world.start(&script);
    let (left, server) = (world.pid_in("left"), world.pid_in("server"));
    world.ended(&job);
    let keeper = world.pid_in("keeper");
    signal(keeper, Signal::KILL);
    until("the keeper is dead", || !is_alive(keeper));
    world.run(&["cancel", &job]).exits(0);
    assert_eq!([left, server].map(is_alive), [false, true]);
}

#[test]
fn a_lack_of_threads_at_first_use_is_an_error_that_holds_up_nobody() {
    let world = World::new();
    // The kernel does not count root's threads, so root runs this as a user that has no others.
    let user = 200_000 + std::process::id();
    let mut wrapper =
        vec!["env".to_owned(), format!("OUTLAST_DIR={}", world.path("own").display())];
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(world.path(""), Some(user), None).unwrap();
        wrapper.extend(["setpriv".into(), format!("--reuid={user}")]);
    }
    let copy = std::process::Command::new("cp")
        .args([OUTLAST, env!("CARGO_BIN_EXE_outlast-full")])
        .arg(world.path(""))
        .status();
    assert!(copy.unwrap().success());
    let run = |before: &[String], args: &[&str]| {
        Running::new(&mut world.under(&[&wrapper, before].concat(), "./outlast", args)).finish()
    };
    for limit in 1..=12 {
        run(&["prlimit".into(), format!("--nproc={limit}")], &["run", "--", "true"])
            .exits(125)
            .says("cannot");
    }
    let later = run(&[], &["run", "--", "echo hi"]);
    run(&[], &["stop"]).exits(0);
    later.exits(0).prints("hi\n");
}

#[test]
fn a_call_whose_nursery_did_not_arrive_is_refused_and_not_run_on_the_daemons_ground() {
    let world = World::new();
    let command = format!("touch {}", world.path("ran").display());
    let call = json!({"tool": "shell", "input": {"command": command}, "nursery": true});
    let (status, reply) = world.http("POST /v1/sessions/test/calls", &call.to_string());
    assert_eq!((status, &reply["error"]["code"]), (429, &json!("limit")));
    assert!(!world.path("ran").exists());
}

#[test]
fn nothing_runs_for_a_caller_who_is_told_that_its_nursery_did_not_start() {
    let world = World::new();
    world.daemon();
    let home = Home::prepare(&world.state).unwrap();
    let client = Client::new(home, World::SESSION.parse().unwrap())
        .lending(Program::At(world.path("missing")));
    let call = |tool: &str, input, key: Option<&str>| {
        let (tool, input, key) = (tool.into(), Some(input), key.map(Into::into));
        let caller = Some(outlast::Caller::default().cwd(world.path("")));
        let error =
            client.call(CallRequest { tool, input, key, caller, ..Default::default() }).err();
        assert!(error.unwrap().to_string().contains("start the command's keeper"));
    };
    call("execute", json!({"code": "return 1"}), None);
    call("shell", json!({"command": "touch ran", "on": "cluster"}), None);
    call("shell", json!({"command": "touch ran"}), Some("kept for a later try"));
    assert_eq!(world.json(&["list", "--all"]), json!([]));

    call("shell", json!({"command": "touch ran"}), None);
    world.run(&["stop"]).exits(0);
    let jobs = world.json(&["list", "--all"]);
    assert!(jobs.as_array().unwrap().iter().all(|job| job["never_ran"] == true), "{jobs}");
    assert!(!world.path("ran").exists());
}

#[test]
fn a_nursery_that_does_not_answer_holds_up_only_its_own_call() {
    let world = World::new();
    world.daemon();
    // It notes that a question has come, and later counts them, at one byte each.
    let (nursery, here) = (world.path("nursery"), world.path(""));
    let script = format!(
        "until read -t 0; do sleep 0.01; done; echo $$ > asked; {}; \
         dd bs=1 count=2 iflag=nonblock | wc -c > questions",
        gate("go")
    );
    fs::write(world.path("script"), format!("#!/bin/bash\ncd {here:?}; {script}")).unwrap();
    // A file that this process had open for writing could be busy in another test's child.
    let mut install = world.under(&["env".into()], "install", &["script", "nursery"]);
    Running::new(&mut install).finish().exits(0);
    let home = Home::prepare(&world.state).unwrap();
    let client = Client::new(home, World::SESSION.parse().unwrap()).lending(Program::At(nursery));
    let input = Some(json!({"command": "true", "workdir": "/"}));
    let request = CallRequest { tool: "shell".into(), input, ..Default::default() };
    let call = std::thread::spawn(move || client.call(request).err().unwrap().to_string());

    world.pid_in("asked");
    world.run(&["run", "--", "echo", "served"]).exits(0).prints("served\n");
    world.open("go");
    // If the daemon had waited, its question would have timed out, and been asked again.
    assert_eq!(world.pid_in("questions"), 1);
    assert!(call.join().unwrap().contains("does not answer"));
}
