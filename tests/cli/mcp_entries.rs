//! An `[mcp.NAME]` entry means what it means in the host that it was copied from.

use std::{fs, os::unix::fs::PermissionsExt as _, path::PathBuf, process::Command};

use serde_json::Value;

use crate::harness::{Ran, Running, World};

const MOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/mcp_face/mock.sh");

/// A world whose `~/bin/srv` is a server that notes its arguments and variables in `seen`.
fn world() -> World {
    let world = World::new();
    fs::create_dir(world.path("bin")).unwrap();
    let seen = world.path("seen");
    let script = format!(
        "#!/bin/sh\necho \"$(printf '[%s]' \"$@\") T=${{T-}} S=${{SECRET-}}\" >'{}'\nexec sh '{MOCK}'\n",
        seen.display()
    );
    fs::write(world.path("bin/srv"), script).unwrap();
    fs::set_permissions(world.path("bin/srv"), fs::Permissions::from_mode(0o755)).unwrap();
    world.daemon();
    world
}

fn home(world: &World) -> PathBuf {
    world.path("").canonicalize().unwrap()
}

fn reload(world: &World, change: impl FnOnce(&mut Command) -> &mut Command) -> Ran {
    let mut command = world.command(&["reload", "--json"]);
    let path = format!("{}:{}", world.path("bin").display(), env!("PATH"));
    command.env("HOME", home(world)).env("PATH", path).env("SECRET", "s3");
    Running::new(change(&mut command)).finish()
}

fn tools(world: &World) -> Vec<Value> {
    world.json(&["tools"]).as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
}

#[test]
fn variables_and_the_home_are_filled_in_as_each_host_writes_them() {
    let world = world();
    fs::write(world.path("key"), "\u{feff}k3y\r\n").unwrap();
    fs::write(world.path(".env"), "\u{feff}SECRET=file\r\n# Not this.\r\nT='a b'\r\n").unwrap();
    for (entry, seen) in [
        ("command = '~/bin/srv'\nenv.T = '${SECRET}'", "[] T=s3 S=s3"),
        ("command = '${userHome}/bin/srv'\nenv.T = 'a ${env:SECRET}'", "[] T=a s3 S=s3"),
        ("type = 'local'\ncommand = ['srv', 1]\nenvironment.T = '{env:SECRET}'", "[1] T=s3 S=s3"),
        ("command = \"srv -x 'a b'\"\nenv.T = '{file:~/key}'", "[-x][a b] T=k3y S=s3"),
        ("command = 'srv'\nenv.T = '$SECRET pa$$w $UNSET_'", "[] T=s3 pa$$w $UNSET_ S=s3"),
        (
            "command = 'srv'\nenv.T = 80\nargs = ['${T}', '${NO_}', '${NO_:-d}']",
            "[80][${NO_}][d] T=80 S=s3",
        ),
        (
            "command = 'srv'\nargs = ['~/a', '~a']\nautoApprove = []\ntimeout = 60",
            "[HOME/a][~a] T= S=s3",
        ),
        ("command = 'srv'\nenvFile = '${workspaceFolder}/.env'\nenv.T = 1", "[] T=1 S=file"),
        ("command = 'srv'\nargs = ['${workspaceFolder}/a', '${PWD}']", "[HOME/a][HOME] T= S=s3"),
        ("command = 'sh'\nargs = ['-c', 'SECRET=own; srv ${SECRET}']", "[own] T= S=own"),
        ("command = 'srv'\nenv.T = '${SECRET}'\n[shell]\nwithhold = ['SEC*']", "[] T=s3 S="),
        ("command = 'srv'\nenv_vars = ['SECRET']\n[shell]\nwithhold = ['SEC*']", "[] T= S=s3"),
    ] {
        world.configure(&format!("[mcp.m]\n{entry}"));
        reload(&world, |it| it).exits(0);
        let home = home(&world).display().to_string();
        assert_eq!(world.read("seen").trim_end().replace(&home, "HOME"), seen, "{entry}");
    }
}

#[test]
fn a_reload_restarts_a_server_for_a_new_token_and_not_for_a_new_window() {
    let world = world();
    world.configure("[mcp.m]\ncommand = 'srv'");
    reload(&world, |it| it).exits(0);
    let same = reload(&world, |it| it.env("SHLVL", "9").env("TMUX_PANE", "%3")).json();
    assert_eq!(same["started"], serde_json::json!([]));
    reload(&world, |it| it.env("SECRET", "new")).exits(0);
    assert_eq!(world.read("seen"), "[] T= S=new\n");
    assert_eq!(world.http("POST /v1/reload", "").1["started"], serde_json::json!([]));
}

#[test]
fn an_entry_that_cannot_run_says_why_and_the_others_start() {
    let outlast = format!("command = '{}'\nargs = ['mcp']", env!("CARGO_BIN_EXE_outlast"));
    for (entry, why) in [
        ("command = 'srv'\nenv.T = '${NO_TOKEN}'", "`env.T` needs the variable NO_TOKEN"),
        ("url = 'http://localhost:1'\nbearer_token_env_var = 'NO_TOKEN'", "variable NO_TOKEN"),
        ("command = 'srv'\nargs = ['${input:key}']", "only an editor can ask"),
        ("type = 'sse'\nurl = 'http://localhost:1/sse'", "mcp-remote"),
        ("url = 'http://localhost:1'\noauth = {}", "OAuth is not offered"),
        (&outlast, "starts Outlast itself"),
    ] {
        let world = world();
        world.configure(&format!("[mcp.bad]\n{entry}\n[mcp.good]\ncommand = 'srv'"));
        let errors = reload(&world, |it| it).exits(125).json()["errors"].take();
        assert!(errors["mcp.bad"].as_str().unwrap().contains(why), "{errors}");
        assert_eq!(tools(&world), ["execute", "good_echo", "jobs", "shell"]);
        world.run(&["call", "bad_echo", "{}"]).exits(125).says(why);
    }
}

#[test]
fn an_entry_offers_only_the_tools_that_it_allows() {
    let world = world();
    world.configure(
        "[mcp.a]\ncommand = 'srv'\nenabled_tools = ['other']\n\
         [mcp.b]\ncommand = 'srv'\nexcludeTools = ['echo']\n\
         [mcp.c]\ncommand = 'srv'\ntools = ['*']",
    );
    reload(&world, |it| it).exits(0);
    assert_eq!(tools(&world), ["c_echo", "execute", "jobs", "shell"]);
}

#[test]
fn an_entry_that_is_turned_off_starts_nothing() {
    let world = world();
    world.configure("[mcp.a]\ncommand = 'srv'\ndisabled = true\n[mcp.b]\nenabled = false");
    reload(&world, |it| it).exits(0);
    assert_eq!(tools(&world), ["execute", "jobs", "shell"]);
    assert!(!world.path("seen").exists());
}
