//! Calls that become tasks.

use super::*;

#[test]
fn a_task_outlasts_both_sides_and_its_notice_rides_on_nothing() {
    let world = World::new();
    let task = Host::new(&world, tasks()).call(background(&format!("{}; exit 7", gate("go"))));
    assert_fields!(task, {"resultType": "task", "status": "working"});
    world.kill_daemon();
    let mut host = Host::new(&world, tasks());
    host.task_when(&task, "working");
    world.open("go");
    world.ended(task["taskId"].as_str().unwrap());
    assert!(world.inbox().is_empty(), "the poll claimed it again");
    drop(host);
    assert_fields!(world.only_notice(), {"job": task["taskId"], "by_task": true, "call_id": null});
    let mut other = Host::old(&world, json!({}));
    assert_eq!(texts(&other.call(shell("echo alone"))), ["alone"]);
    other.leave();

    let mut host = Host::new(&world, tasks());
    let ended = host.task_when(&task, "completed");
    assert!(ended["result"]["isError"] == true && texts(&ended["result"])[0].contains("code 7"));
    assert_eq!(host.task_when(&task, "completed"), ended);
    assert_eq!(host.ask("tasks/get", json!({"taskId": "job_"}))["code"], -32602);
    host.leave_nothing(&world);
}

#[test]
fn a_server_withholds_the_notices_of_its_tasks_also_from_a_new_daemon() {
    let world = World::new();
    let mut host = Host::new(&world, tasks());
    let [first, second] = ["one", "two"].map(|name| host.call(background(&gate(name))));
    for (task, name) in [(first, "one"), (second, "two")] {
        if name == "two" {
            world.kill_daemon();
            host.task_when(&task, "working");
        }
        world.open(name);
        world.ended(task["taskId"].as_str().unwrap());
        assert!(world.inbox().is_empty(), "{name}");
        host.task_when(&task, "completed");
        let is_pending = || world.json(&["list"]).to_string().contains(&task["taskId"].to_string());
        until("it is acknowledged", || !is_pending());
    }
}

#[test]
fn a_task_whose_job_was_deleted_fails() {
    let world = World::new();
    let mut host = Host::new(&world, tasks());
    let task = host.call(background(&gate("go")));
    world.http("DELETE /v1/sessions/test", "");
    assert!(host.task_when(&task, "failed")["error"].to_string().contains("is gone"));
}

#[test]
fn a_task_takes_answers_and_can_be_cancelled() {
    let world = asking_world("");
    let mut host = Host::new(&world, tasks());
    let task = host.call(background(&format!("echo $$ > pid; {}", gate("go"))));
    let answers = allowing(&host.task_when(&task, "input_required"));
    host.ask("tasks/update", json!({"taskId": task["taskId"], "inputResponses": answers}));
    let pid = world.pid_in("pid");
    host.ask("tasks/cancel", json!({"taskId": task["taskId"]}));
    host.task_when(&task, "cancelled");
    assert!(!is_alive(pid));
    host.leave_nothing(&world);
}
