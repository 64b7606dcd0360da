//! What an agent's host uses: the MCP server, and the entries that `setup` writes.

use std::fs;

use outlast_platform_tests::IS_WINDOWS;
use serde_json::{Value, json};

use crate::harness::{Peer, World, assert_fields, outlast};

#[test]
fn the_mcp_server_answers_a_call_and_exits_when_its_host_hangs_up() {
    let world = World::new();
    let mut server = Peer::new(&mut world.command("mcp"));
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let reply =
        server.ask(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}));
    assert_fields(&reply["result"]["serverInfo"], json!({"name": "outlast"}));
    server.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));

    let call = json!({"name": "shell", "arguments": {"command": "echo hello"}});
    let reply =
        server.ask(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}));
    assert_eq!(
        reply["result"]["content"][0]["text"].as_str().map(str::trim),
        Some("hello"),
        "{reply}"
    );
    server.hang_up();
}

#[test]
fn a_dry_run_of_setup_names_files_in_the_users_home_and_writes_none() {
    let world = World::new();
    let home = world.path("");
    let name = home.file_name().unwrap().to_str().unwrap();
    for host in ["opencode", "claude", "codex", "pi"] {
        if IS_WINDOWS && host == "opencode" {
            world.run("setup opencode --dry-run").exits(125).complains("not supported on Windows");
            continue;
        }
        let changes = world.json(&format!("setup {host} --dry-run"));
        assert!(!changes.as_array().unwrap().is_empty(), "{host}");
        for change in changes.as_array().unwrap() {
            let path = change["path"].as_str().unwrap();
            assert!(path.contains(name) && !fs::exists(path).unwrap(), "{host}: {path}");
        }
    }
}

#[test]
fn setup_points_claude_code_at_this_program_and_can_be_undone() {
    let world = World::new();
    world.run("setup claude").exits(0);
    let file = world.path(".claude.json");
    let settings: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let program = settings["mcpServers"]["outlast"]["command"].as_str().unwrap();
    assert_eq!(fs::canonicalize(program).unwrap(), fs::canonicalize(outlast()).unwrap());
    world.run("setup claude --remove").exits(0);
    assert!(!file.exists());
}
