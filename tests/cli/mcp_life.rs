//! What the verbs say of an MCP server that is down, and where the daemon runs one.

use std::fs;

use serde_json::json;

use crate::harness::{Ran, Running, World, assert_fields, is_alive, until};

fn world_with(more: &str) -> World {
    let world = World::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/embedded/mcp_life/server.sh");
    let steer = world.path("");
    world.configure(&format!(
        "[mcp.t]\ncommand = 'sh'\nargs = [{script:?}, '.']\nenv.STEER = {steer:?}\n{more}"
    ));
    world
}

fn run_in(world: &World, directory: &str, args: &[&str]) -> Ran {
    fs::create_dir_all(world.path(directory)).unwrap();
    Running::new(world.command(args).current_dir(world.path(directory))).finish()
}

#[test]
fn call_tools_and_status_give_the_cause_until_the_server_heals() {
    let world = world_with("");
    world.open("broken");
    world.run(&["call", "t_where"]).exits(125).says("no token").says("outlast reload");
    world.run(&["tools"]).exits(0).says("mcp.t is failing").says("no token");
    assert!(world.run(&["status"]).exits(0).stdout.contains("no token"));
    assert_fields!(world.json(&["status"])["troubles"][0], {"plugin": "mcp.t", "state": "retrying"});
    world.run(&["reload"]).exits(125).says("no token");

    fs::remove_file(world.path("broken")).unwrap();
    until("it heals", || world.json(&["status"])["troubles"] == json!([]));
    let answer = world.run(&["call", "t_where"]).exits(0).stdout;
    assert_fields!(world.json(&["reload"]), {"stopped": [], "failed": []});
    world.run(&["call", "t_where"]).prints(&answer);
}

#[test]
fn a_server_that_hangs_holds_up_no_other_verb() {
    let world = world_with("start_timeout = '10m'");
    world.open("mute");
    world.run(&["run", "--", "true"]).exits(0);
    world.run(&["call", "typo"]).exits(125).says("unknown tool");
    world.run(&["tools"]).exits(0).says("mcp.t is starting");
    world.run(&["stop"]).exits(0);
}

#[test]
fn a_server_runs_in_the_callers_project_until_it_is_idle() {
    let world = world_with("stop_when_idle = '1s'");
    let real = |name| world.path(name).canonicalize().unwrap().display().to_string();
    fs::create_dir_all(world.path("a/.git")).unwrap();
    for (directory, project) in [("a/deep", "a"), ("b", "b")] {
        let answer = run_in(&world, directory, &["call", "t_where"]).exits(0).stdout;
        let (pid, rest) = answer.split_once('|').unwrap();
        assert_eq!(rest.trim_end(), format!("{0}|.|file://{0}|", real(project)));
        until("it is stopped", || !is_alive(pid.parse().unwrap()));
    }
    assert!(
        world.read("starts").lines().all(|start| [real("a"), real("b")].contains(&start.into()))
    );
}

#[test]
fn a_reload_tries_a_server_in_its_callers_project() {
    let world = world_with("cwd = 'inner'");
    fs::create_dir_all(world.path("a/inner")).unwrap();
    run_in(&world, "b", &["reload"]).exits(125).says("inner");
    run_in(&world, "a", &["reload"]).exits(0);
}
