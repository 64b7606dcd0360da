//! Queues and `--after`.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

fn start(world: &World, options: &[&str], script: &str) -> String {
    world.json(&[&["start"], options, &["--", script]].concat())["id"].as_str().unwrap().into()
}

/// Notes its name in the file `ran`, and ends once the file of that name is there.
fn gated(name: &str) -> String {
    format!("echo {name} >> ran; {}", gate(name))
}

fn waits_for(world: &World, job: &str) -> Value {
    world.json(&["show", job])["waits_for"].clone()
}

fn await_ran(world: &World, names: &str) {
    until(names, || world.read("ran").split_whitespace().eq(names.split(' ')));
}

#[test]
fn a_queue_is_shared_by_sessions_and_keeps_its_order_through_a_crash() {
    let world = World::new();
    world.configure("[queue.heavy]\nparallel = 2");
    let jobs = ["a", "b", "c", "d", "e", "f"].map(|name| {
        let job = start(&world, &["--queue", "heavy", "--session", name], &gated(name));
        until("it has begun or waits", || world.read("ran").contains(name) || name > "b");
        job
    });
    let place = |place| json!({"jobs": [], "queue": "heavy", "place": place, "reason": null});
    assert_fields!(world.json(&["show", &jobs[4]]), {"state": "waiting", "waits_for": place(3)});
    world.run(&["show", &jobs[4]]).exits(0).stdout.find("the queue heavy (place 3)").unwrap();

    world.run(&["cancel", &jobs[3]]).exits(0);
    assert_fields!(world.ended(&jobs[3]), {"state": "cancelled", "never_ran": true});
    world.kill_daemon();
    until("the rest move up", || waits_for(&world, &jobs[5]) == place(3));
    await_ran(&world, "a b");
    for (ends, ran) in [("b", "a b c"), ("a", "a b c e")] {
        world.open(ends);
        await_ran(&world, ran);
    }
    world.configure("[queue.heavy]\nparallel = 3");
    world.run(&["reload"]).exits(0);
    await_ran(&world, "a b c e f");
    assert_fields!(world.json(&["show", &jobs[5]]), {"state": "running", "waits_for": null});
}

#[test]
fn a_waiting_job_keeps_its_environment_off_the_disk_and_its_timeout_for_later() {
    let world = World::new();
    start(&world, &["--queue", "q"], &gate("go"));
    let options = ["--queue", "q", "--timeout", "300ms", "--env", "TOKEN=sk-secret"];
    let waiter = start(&world, &options, "echo $TOKEN | rev; sleep 60");
    // Once this job has timed out, the other job's timeout would have run out too.
    world.ended(&start(&world, &["--timeout", "600ms"], "sleep 60"));
    world.kill_daemon();
    let mut grep = std::process::Command::new("grep");
    Running::new(grep.args(["-rD", "skip", "sk-secret"]).arg(&world.state)).finish().exits(1);
    assert_fields!(world.json(&["show", &waiter]), {"state": "waiting"});
    world.open("go");
    assert_fields!(world.ended(&waiter), {"state": "timed_out", "output": "terces-ks\n"});
}

#[test]
fn a_waiting_job_whose_keeper_is_lost_says_that_nothing_ran() {
    for has_daemon in [true, false] {
        let world = World::new();
        start(&world, &["--queue", "q"], &gate("go"));
        let lost = start(&world, &["--queue", "q"], "touch ran");
        let lock = world.state.join("jobs").join(&lost).join("lock").canonicalize().unwrap();
        if !has_daemon {
            world.kill_daemon();
        }
        let has_lock = |pid: &u32| {
            let files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            files.filter_map(|file| file.path().read_link().ok()).any(|path| path == lock)
        };
        let pids = fs::read_dir("/proc").unwrap().flatten();
        let mut pids = pids.filter_map(|it| it.file_name().to_str()?.parse().ok());
        signal(pids.find(has_lock).unwrap(), Signal::KILL);
        assert_fields!(world.ended(&lost), {"state": "interrupted", "never_ran": true});
        assert!(world.only_notice()["text"].as_str().unwrap().contains("lost while it waited"));
    }
}

#[test]
fn after_waits_for_every_job_through_a_crash_and_names_the_one_that_failed() {
    let world = World::new();
    let first = start(&world, &["--name", "build"], &gate("first"));
    let second = start(&world, &[], &format!("{}; exit 3", gate("second")));
    let next = world.run(&["start", "--after", "build", "echo next"]).exits(0).says(&first);
    let both = start(&world, &["--after", "build", "--after", &second], "touch ran");
    let last = start(&world, &["--after", &both], "touch ran");
    world.open("first");
    assert_fields!(world.ended(next.stdout.trim()), {"output": "next\n", "after": [first]});
    until("one is left", || waits_for(&world, &both)["jobs"] == json!([second]));
    // What has succeeded is not needed again, and its name now means another job.
    world.json(&["inbox", "--ack"]);
    world.json(&["prune", "--max-age", "0"]);
    world.ended(&start(&world, &["--name", "build"], "false"));
    world.kill_daemon();
    world.open("second");

    for (job, cause) in [(&both, format!("{second}, which failed")), (&last, both.clone())] {
        assert_fields!(world.ended(job), {"state": "cancelled", "never_ran": true});
        let notice = world.inbox().into_iter().find(|it| it["job"] == **job).unwrap();
        assert!(notice["text"].as_str().unwrap().contains(&cause) && notice["wake"] == true);
    }
    world.run(&["run", "--after", "build", "touch ran"]).exits(130).says("which failed");
    world.run(&["run", "--after", "nothing", "touch ran"]).exits(125).says("unknown job");
    assert!(!world.path("ran").exists());
}

#[test]
fn a_job_that_waits_for_another_or_for_a_person_holds_up_no_queue() {
    let world = World::new();
    let slow = start(&world, &[], &gate("go"));
    start(&world, &["--queue", "q", "--after", &slow], "true");
    world.configure("[tool.shell]\npermission = 'ask'");
    world.run(&["reload"]).exits(0);
    let asking = start(&world, &["--queue", "q"], "echo allowed");
    world.configure("");
    world.run(&["reload"]).exits(0);
    world.run(&["run", "--queue", "q", "echo past"]).exits(0).prints("past\n");
    world.run(&["answer", world.only_notice()["id"].as_str().unwrap(), "allow"]).exits(0);
    assert_fields!(world.ended(&asking), {"output": "allowed\n"});
}

#[test]
fn a_foreground_call_says_what_it_waits_for_and_then_runs() {
    let world = World::new();
    start(&world, &["--queue", "q"], &gate("go"));
    let run = world.spawn(&["run", "--queue", "q", "echo ran; exit 7"]);
    run.await_remark("waits for the queue q (place 1)");
    world.open("go");
    run.finish().exits(7).prints("ran\n");
}

#[test]
fn a_pipe_waits_in_a_queue_and_loses_nothing() {
    let world = World::new();
    start(&world, &["--queue", "q"], &gate("go"));
    let pipeline = format!("seq 200000 | {OUTLAST} run --pipe --queue q -- tail -n 1");
    let run = world.spawn(&["run", &pipeline]);
    run.await_output("waits for the queue q");
    world.open("go");
    assert!(run.finish().exits(0).stdout.ends_with("\n200000\n"));
}

#[test]
fn a_job_that_launches_into_its_own_full_queue_is_refused() {
    let world = World::new();
    for inner in ["run --queue q true", "start --queue q true", "run -- $O run --queue q true"] {
        let script = format!("O={OUTLAST}; $O {inner} 2>&1");
        let ran = world.run(&["run", "--queue", "q", &script]).exits(125);
        assert!(ran.stdout.contains("could wait for each other for ever"), "{ran:?}");
    }
    let own = |verb| format!("{OUTLAST} {verb} --queue q --after $OUTLAST_JOB 'echo chained' 2>&1");
    world.run(&["run", "--queue", "q", &own("run")]).exits(125);
    world.run(&["run", "--queue", "q", &own("start")]).exits(0);
    assert!(world.only_notice()["text"].as_str().unwrap().contains("\nchained\n"));
}

#[test]
fn a_queue_with_no_places_is_refused() {
    let world = World::new();
    world.configure("[queue.q]\nparallel = 0");
    world.run(&["status"]).exits(125).says("line 2");
    world.configure("");
    world.run(&["start", "--queue", "", "true"]).exits(125).says("queue's name");
}
