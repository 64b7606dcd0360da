//! `outlast mcp`, spoken to in raw JSON-RPC.

mod odd_lines;
mod odd_tools;
mod questions;
mod results;
mod room;
mod tasks;

use std::{
    fs,
    io::{BufRead as _, BufReader, Write as _},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::harness::{World, assert_fields, eventually, gate, is_alive, until};

/// A host and its server, which is killed when this is dropped.
struct Host {
    server: Child,
    heard: Receiver<Value>,
    meta: Value,
    last_id: u64,
}

impl Host {
    fn command(world: &World, args: &[&str]) -> Command {
        let mut command = world.command(&[&["mcp"], args].concat());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    }

    fn start(command: &mut Command, meta: Value) -> Self {
        let mut server = command.spawn().unwrap();
        let (lines, (tell, heard)) = (BufReader::new(server.stdout.take().unwrap()), channel());
        let mut messages = lines.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
        thread::spawn(move || messages.try_for_each(|message| tell.send(message)));
        Self { server, heard, meta, last_id: 0 }
    }

    fn old(world: &World, capabilities: Value) -> Self {
        Self::greet(&mut Self::command(world, &[]), capabilities)
    }

    fn greet(command: &mut Command, capabilities: Value) -> Self {
        let mut host = Self::start(command, json!({}));
        assert_eq!(host.ask("initialize", hello(capabilities))["protocolVersion"], "2025-11-25");
        host.say(json!({"method": "notifications/initialized"}));
        host
    }

    fn new(world: &World, capabilities: Value) -> Self {
        Self::start(&mut Self::command(world, &[]), declaring(capabilities))
    }

    fn say(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn send(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        params["_meta"] = self.meta.clone();
        self.say(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    #[track_caller]
    fn hear(&self) -> Value {
        self.heard.recv_timeout(Duration::from_secs(30)).unwrap()
    }

    /// The result of a request, or its error.
    #[track_caller]
    fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let response = self.hear();
        assert_eq!(response["id"], id, "{response}");
        response.get("result").unwrap_or(&response["error"]).clone()
    }

    #[track_caller]
    fn call(&mut self, call: Value) -> Value {
        self.ask("tools/call", call)
    }

    #[track_caller]
    fn task_when(&mut self, task: &Value, status: &str) -> Value {
        let params = json!({"taskId": task["taskId"]});
        eventually(status, || {
            Some(self.ask("tasks/get", params.clone())).filter(|task| task["status"] == status)
        })
    }

    /// Closes the server's stdin. It acknowledges what it has written, and exits.
    #[track_caller]
    fn leave(mut self) {
        drop(self.server.stdin.take());
        assert!(self.server.wait().unwrap().success());
    }

    /// Checks that every notice was acknowledged, and that none is only withheld.
    #[track_caller]
    fn leave_nothing(self, world: &World) {
        self.leave();
        world.run(&["stop"]).exits(0);
        assert_eq!(json!(world.inbox()), json!([]));
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn hello(capabilities: Value) -> Value {
    json!({
        "protocolVersion": "2025-11-25",
        "capabilities": capabilities,
        "clientInfo": {"name": "test", "version": "1"},
    })
}

fn declaring(capabilities: Value) -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    })
}

fn tasks() -> Value {
    json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}})
}

fn shell(command: &str) -> Value {
    json!({"name": "shell", "arguments": {"command": command}})
}

fn background(command: &str) -> Value {
    json!({"name": "shell", "arguments": {"command": command, "background": true}})
}

fn allow() -> Value {
    json!({"action": "accept", "content": {"allow": true}})
}

/// Allows the one question of a result or a task.
#[track_caller]
fn allowing(asked: &Value) -> Value {
    let questions = asked["inputRequests"].as_object().unwrap_or_else(|| panic!("{asked}"));
    json!({questions.keys().next().unwrap(): allow()})
}

#[track_caller]
fn texts(result: &Value) -> Vec<&str> {
    let content = result["content"].as_array().unwrap_or_else(|| panic!("{result}"));
    content.iter().map(|block| block["text"].as_str().unwrap().trim_end()).collect()
}

/// Configures a server whose one tool is `mock_echo`.
fn add_mock(world: &World) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/mcp_face/mock.sh");
    world.configure(&format!("[mcp.mock]\ncommand = 'sh'\nargs = [{script:?}]"));
}

/// The config of a server that gives this list of tools.
fn replayed(world: &World, name: &str, tools: &Value) -> String {
    let hello = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": name, "version": "1"},
        "instructions": "Read before you write.",
    });
    fs::write(world.path(&format!("{name}.hello")), hello.to_string()).unwrap();
    fs::write(world.path(&format!("{name}.tools")), tools.to_string()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/mcp_face/replay.sh");
    format!("[mcp.{name}]\ncommand = 'sh'\nargs = ['{script}', '{}']\n", world.path(name).display())
}

fn echo(text: &str, structured: Value, is_error: bool) -> Value {
    let content = json!([{"type": "text", "text": text}]);
    let result = json!({"content": content, "structuredContent": structured, "isError": is_error});
    json!({"name": "mock_echo", "arguments": {"result": result, "until": "here"}})
}

fn asking_world(more: &str) -> World {
    let world = World::new();
    world.configure(&format!("[tool.shell]\npermission = 'ask'\n{more}"));
    world
}

#[test]
fn both_revisions_get_the_daemons_tools_and_their_results() {
    let world = World::new();
    for mut host in [Host::old(&world, json!({})), Host::new(&world, json!({}))] {
        let listed = host.ask("tools/list", json!({}));
        for (at, tool) in world.json(&["tools"]).as_array().unwrap().iter().enumerate() {
            assert_eq!(listed["tools"][at]["name"], tool["name"]);
            assert_eq!(listed["tools"][at]["inputSchema"], tool["input_schema"]);
        }
        let failed = host.call(shell("echo oh; exit 7"));
        assert_eq!(failed["isError"], true);
        assert!(texts(&failed)[0].starts_with("oh\n") && texts(&failed)[0].contains("exit code 7"));
        let jobs = host.call(json!({"name": "jobs", "arguments": {"action": "list"}}));
        assert_fields!(jobs, {"isError": false});
        assert_eq!(texts(&jobs), ["There are no jobs."]);
        let refused = host.call(json!({"name": "shell", "arguments": {"comand": "true"}}));
        assert!(refused["isError"] == true && texts(&refused)[0].contains("comand"));
        assert_eq!(host.call(json!({"name": "nothing"}))["code"], -32602);
    }
}

#[test]
fn each_conversation_has_the_session_that_its_host_names() {
    let world = World::new();
    let mut command = Host::command(&world, &[]);
    let mut host = Host::start(command.env("CLAUDE_CODE_SESSION_ID", "c"), declaring(json!({})));
    for (key, session) in [("other", "c"), ("threadId", "t"), ("ai.opencode/sessionID", "o")] {
        host.meta[key] = json!(session);
        host.call(shell(&format!("echo {key}")));
        assert_eq!(world.json(&["--session", session, "show"])["output"], format!("{key}\n"));
    }
    host.meta["ai.opencode/sessionID"] = json!(7);
    assert_eq!(host.call(shell("true"))["code"], -32602);
}

#[test]
fn a_slow_call_detaches_and_its_notice_rides_on_one_of_many_results() {
    let world = World::new();
    let mut command = Host::command(&world, &["--background-after", "1ms"]);
    let mut hasty = Host::start(&mut command, declaring(json!({})));
    let placeholder = hasty.call(shell(&format!("{}; echo late", gate("go"))));
    assert!(texts(&placeholder)[0].starts_with("Running in the background"));
    world.open("go");
    let notice = world.only_notice();

    let mut host = Host::old(&world, json!({}));
    for _ in 0..8 {
        host.send("tools/call", shell("true"));
    }
    let results: Vec<_> = (0..8).map(|_| host.hear()).collect();
    let riders: Vec<_> =
        results.iter().flat_map(|it| texts(&it["result"]).into_iter().rev().skip(1)).collect();
    assert_eq!(riders, [notice["text"].as_str().unwrap()]);
    host.leave_nothing(&world);
}

#[test]
fn neither_the_config_nor_an_open_question_keeps_a_call_past_the_servers_limit() {
    for config in ["background_after = '1h'", "permission = 'ask'"] {
        let world = World::new();
        world.configure(&format!("[tool.shell]\n{config}"));
        let mut command = Host::command(&world, &["--background-after", "500ms"]);
        let mut host = Host::greet(&mut command, json!({"elicitation": {}}));
        host.send("tools/call", shell(&gate("go")));
        let response = std::iter::repeat_with(|| host.hear()).find(|it| it["result"].is_object());
        let result = &response.unwrap()["result"];
        assert!(texts(result).last().unwrap().starts_with("Running in the background"));
    }
}

#[test]
fn a_wait_gives_up_at_the_servers_limit_and_the_notice_comes_later() {
    let world = World::new();
    let job = world.start(&gate("go"));
    let mut command = Host::command(&world, &["--background-after", "1ms"]);
    let mut host = Host::greet(&mut command, json!({}));
    let mut wait = json!({"name": "jobs", "arguments": {"action": "wait", "id": job}});
    for timeout in [json!(null), json!("0"), json!("1h")] {
        wait["arguments"]["timeout"] = timeout;
        assert!(texts(&host.call(wait.clone()))[0].ends_with("Its notice will come when it ends."));
    }
    wait["arguments"]["timeout"] = json!("soon");
    assert_eq!(host.call(wait)["isError"], true);
    world.open("go");
    let notice = world.only_notice();
    let listed = host.call(json!({"name": "jobs", "arguments": {"action": "list"}}));
    assert_eq!(notice["text"], texts(&listed)[0]);
}

#[test]
fn waiting_gives_the_result_in_place_of_the_notice() {
    let world = World::new();
    let job = world.start("echo done");
    world.only_notice();
    let mut host = Host::old(&world, json!({}));
    let waited = host.call(json!({"name": "jobs", "arguments": {"action": "wait", "id": job}}));
    assert_eq!(texts(&waited), ["done"]);
    host.leave_nothing(&world);
}

#[test]
fn a_notice_stays_if_its_response_cannot_be_written() {
    let world = World::new();
    world.start("true");
    let notice = world.only_notice();
    let mut server = Host::command(&world, &[]).spawn().unwrap();
    let mut call = shell("seq 9000 | tr -c 0 '\\\\'");
    call["_meta"] = declaring(json!({}));
    // More than a pipe holds, so the response is begun and never finished.
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call});
    writeln!(server.stdin.as_ref().unwrap(), "{request}").unwrap();
    BufReader::with_capacity(1, server.stdout.take().unwrap()).fill_buf().unwrap();
    drop(server.stdin.take());
    server.wait().unwrap();
    until("both endings are offered", || world.inbox().len() == 2);
    assert_eq!(world.inbox()[0], notice);
}

#[test]
fn progress_is_forwarded_and_a_cancellation_stops_the_job() {
    let world = World::new();
    let mut host = Host::old(&world, json!({}));
    host.meta["progressToken"] = json!("p");
    let id = host.send("tools/call", shell(&format!("echo $$ > pid; echo hi; {}", gate("go"))));
    assert_fields!(host.hear()["params"], {"progressToken": "p", "message": "hi"});
    host.say(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    until("it is cancelled", || world.json(&["show"])["state"] == "cancelled");
    assert!(!is_alive(world.pid_in("pid")));
    host.leave_nothing(&world);
}

#[test]
fn a_closed_stdin_only_detaches() {
    let world = World::new();
    let mut host = Host::old(&world, json!({}));
    host.send("tools/call", shell(&format!("echo $$ > pid; {}; exit 7", gate("go"))));
    world.pid_in("pid");
    host.leave();
    world.open("go");
    assert_fields!(world.only_notice(), {"state": "failed", "exit_code": 7});
}

#[test]
fn results_that_were_written_leave_no_notice() {
    let world = World::new();
    for mut host in [Host::old(&world, json!({})), Host::new(&world, tasks())] {
        for word in ["one", "two"] {
            assert_eq!(texts(&host.call(shell(&format!("echo {word}")))), [word]);
        }
        host.leave_nothing(&world);
    }
}

#[test]
fn two_servers_of_one_host_each_keep_their_own_session() {
    let world = World::new();
    let greet = |name| Host::greet(&mut Host::command(&world, &["--session", name]), json!({}));
    let (mut first, _second) = (greet("first"), greet("second"));
    first.call(shell("true"));
    assert_fields!(world.json(&["list", "--all", "--all-sessions"])[0], {"session": "first"});
}

#[test]
fn a_new_tool_is_announced_by_this_daemon_or_the_next_and_keeps_its_hints() {
    let world = World::new();
    let mut hosts = [Host::old(&world, json!({})), Host::new(&world, json!({}))];
    hosts[1].send("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    assert_eq!(hosts[1].hear()["method"], "notifications/subscriptions/acknowledged");
    let mock = |host: &mut Host| {
        let id = host.send("tools/list", json!({}));
        // A daemon's tools can change more than once as it stops or starts, and each change is told.
        let listed = std::iter::repeat_with(|| host.hear()).find(|it| it["id"] == id).unwrap();
        listed["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == "mock_echo")
            .cloned()
    };
    assert_eq!(hosts.each_mut().map(mock), [None, None]);

    add_mock(&world);
    world.run(&["reload"]).exits(0);
    for host in &mut hosts {
        assert_eq!(host.hear()["method"], "notifications/tools/list_changed");
        let hints = json!({"title": "Echo", "readOnlyHint": true});
        assert_fields!(mock(host).unwrap(), {"title": "Echo", "annotations": hints});
    }

    // `serve` is refused if a watcher has started a daemon of its own.
    world.run(&["stop"]).exits(0);
    world.configure("");
    let daemon = world.spawn(&["serve"]);
    daemon.await_remark("serving on");
    for host in &mut hosts {
        assert_eq!(host.hear()["method"], "notifications/tools/list_changed");
        assert_eq!(mock(host), None);
    }
    world.run(&["stop"]).exits(0);
    daemon.finish().exits(0);
}
