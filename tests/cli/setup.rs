//! `outlast setup`, and the waiter that its hooks run.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{PermissionsExt as _, symlink},
    path::Path,
    process::Command,
};

use serde_json::{Value, json};

use crate::harness::{OUTLAST, Ran, Running, World, gate, stalled_stdout, until};

const SECRET: &str = "sk-secret";

fn command(world: &World, args: &[&str]) -> Command {
    let mut command = world.command(&[&["setup"], args].concat());
    for name in [
        "XDG_CONFIG_HOME",
        "XDG_DATA_HOME",
        "OPENCODE_CONFIG_DIR",
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "PI_CODING_AGENT_DIR",
    ] {
        command.env_remove(name);
    }
    command.env("HOME", world.path("home"));
    command
}

#[track_caller]
fn setup(world: &World, args: &[&str]) -> Ran {
    let ran = Running::new(&mut command(world, args)).finish();
    assert!(!format!("{ran:?}").contains(SECRET), "{ran:#?}");
    ran
}

fn write(world: &World, name: &str, text: &str) {
    fs::create_dir_all(world.path(name).parent().unwrap()).unwrap();
    fs::write(world.path(name), text).unwrap();
}

#[test]
fn setup_is_shown_first_safe_to_repeat_and_undone() {
    for (args, files) in [
        (
            &["claude"][..],
            &["home/.claude.json", "home/.claude/settings.json", "home/.claude/outlast-prefix"][..],
        ),
        (&["codex"], &["home/.codex/config.toml", "home/.codex/hooks.json"]),
        (&["claude", "--project"], &[".mcp.json", ".claude/settings.json"]),
        (&["codex", "--project"], &[".codex/config.toml", ".codex/hooks.json"]),
    ] {
        let world = World::new();
        fs::create_dir(world.path(".git")).unwrap();
        let run = |more: &[&str]| setup(&world, &[args, more].concat()).exits(0);
        let shown = run(&["--dry-run"]).stdout;
        assert!(shown.contains(world.state.to_str().unwrap()), "{shown}");
        assert!(files.iter().all(|file| !world.path(file).exists()));
        run(&[]).prints(&shown);
        for text in files.iter().map(|file| world.read(file)) {
            assert!(text.contains(env!("CARGO_BIN_EXE_outlast")), "{text}");
            assert!(!text.contains("__OUTLAST_"), "{text}");
        }
        run(&[]).prints("").says("already set up");
        run(&["--remove"]);
        assert!(files.iter().all(|file| !world.path(file).exists()));
        run(&["--remove"]).prints("").says("not set up");
    }
}

#[test]
fn a_plugin_is_one_line_to_read_and_its_folder_holds_only_this_release() {
    for (args, folder) in [
        (&["opencode"][..], "home/.config/opencode/plugins/outlast"),
        (&["opencode", "--project"], ".opencode/plugins/outlast"),
        (&["pi"], "home/.pi/agent/extensions/outlast"),
        (&["pi", "--project"], ".pi/extensions/outlast"),
    ] {
        let world = World::new();
        fs::create_dir(world.path(".git")).unwrap();
        let run = |more: &[&str]| setup(&world, &[args, more].concat()).exits(0);
        let shown = run(&["--dry-run"]).stdout;
        assert!(shown.lines().count() == 3 && !world.path(folder).exists(), "{shown}");
        run(&[]).prints(&shown);
        let files = fs::read_dir(world.path(folder)).unwrap().map(|entry| entry.unwrap().path());
        let text: String = files.filter_map(|path| fs::read_to_string(path).ok()).collect();
        assert!(text.contains(&format!("\"{}\"", env!("CARGO_BIN_EXE_outlast"))), "{text}");
        assert!(!text.contains("__OUTLAST_") && !text.contains("../../sdk"), "{text}");
        run(&[]).prints("").says("already set up");

        let [stale, mine] = ["sdk/stale.ts", "mine.ts"].map(|name| format!("{folder}/{name}"));
        write(&world, &stale, &world.read(&format!("{folder}/sdk/index.ts")));
        write(&world, &mine, "// mine");
        run(&[]);
        assert!(!world.path(&stale).exists());
        run(&["--remove"]);
        assert_eq!(fs::read_dir(world.path(folder)).unwrap().count(), 1);
        assert_eq!(world.read(&mine), "// mine");
        run(&["--remove"]).prints("").says("not set up");
    }
}

#[test]
fn the_first_releases_plugin_is_replaced() {
    let (world, old) = (World::new(), "home/.config/opencode/plugins/outlast.ts");
    write(&world, old, "// Written by `outlast setup opencode`, which overwrites any edit.\n");
    setup(&world, &["opencode"]).exits(0);
    assert!(!world.path(old).exists());
}

#[test]
fn a_config_that_was_moved_is_found() {
    for (host, variable, file) in [
        ("opencode", "XDG_CONFIG_HOME", "moved/opencode/plugins/outlast/index.ts"),
        ("claude", "CLAUDE_CONFIG_DIR", "moved/.claude.json"),
        ("pi", "PI_CODING_AGENT_DIR", "moved/extensions/outlast/index.ts"),
        ("codex", "CODEX_HOME", "moved/config.toml"),
    ] {
        let world = World::new();
        Running::new(command(&world, &[host]).env(variable, world.path("moved"))).finish().exits(0);
        assert!(world.path(file).exists() && !world.path("home").exists());
    }
}

#[test]
fn the_rest_of_a_file_is_kept_unshown_and_restored_to_the_byte() {
    let servers =
        "{\n\t// mine\n\t\"mcpServers\": {\n\t\t\"a\": {\"key\": \"sk-secret\"}\n\t}\n}\n";
    let hooks = "{\n  \"hooks\": {\n    \"Stop\": [\n      {\"hooks\": [{\"command\": \"sk-secret\"}]} \
                 // mine\n    ]\n  }\n}\n";
    let plain = "{\n    \"key\": \"sk-secret\" // mine\n}\n";
    let tables = "# mine\nkey = 'sk-secret'\n\n[mcp_servers.a]\nurl = 'x' # too\n\n[z]\n# end\n";
    for (host, name, text) in [
        ("claude", "home/.claude.json", servers),
        ("claude", "home/.claude.json", plain),
        ("claude", "home/.claude/settings.json", hooks),
        ("claude", "home/.claude/settings.json", plain),
        ("codex", "home/.codex/config.toml", tables),
        ("codex", "home/.codex/config.toml", "# mine: sk-secret\n"),
    ] {
        let windows = format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
        let world = World::new();
        write(&world, name, "");
        fs::rename(world.path(name), world.path("dotfile")).unwrap();
        symlink(world.path("dotfile"), world.path(name)).unwrap();
        fs::set_permissions(world.path(name), Permissions::from_mode(0o640)).unwrap();
        for saved in [text, &windows] {
            write(&world, name, saved);
            setup(&world, &[host]).exits(0);
            let new = world.read("dotfile");
            assert!(["outlast", "mine", SECRET].iter().all(|it| new.contains(it)), "{new}");
            if saved.contains('\r') {
                assert_eq!(new.matches('\n').count(), new.matches("\r\n").count());
            }
            setup(&world, &[host, "--remove"]).exits(0);
            assert_eq!(world.read("dotfile"), saved);
            assert_eq!(world.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o640);
        }
    }
}

#[test]
fn setting_up_again_updates_the_entry_and_keeps_what_the_user_added() {
    let world = World::new();
    let config = "home/.codex/config.toml";
    write(&world, config, "mcp_servers = { outlast = { command = 'old', env.K = 'sk-secret' } }\n");
    setup(&world, &["codex"]).exits(0);
    setup(&world, &["codex", "--dir", "other"]).exits(0);
    assert!(world.read(config).contains(SECRET) && world.read(config).contains("/other"));
    let hooks = world.read("home/.codex/hooks.json");
    assert!(hooks.matches("wake codex").count() == 1 && hooks.contains("/other"), "{hooks}");
}

#[test]
fn a_file_that_cannot_be_understood_is_refused_and_nothing_is_written() {
    let settings = "home/.claude/settings.json";
    for (host, name, text, cause) in [
        ("claude", settings, "{\n\"key\": \"sk-secret\" \"b\": 1}", "line 2"),
        ("claude", settings, "[]", "not a JSON object"),
        ("claude", settings, r#"{"hooks": {"Stop": 1}}"#, "`hooks.Stop` is not an array"),
        ("codex", "home/.codex/config.toml", "\nkey = \"sk-secret", "line 2"),
        ("codex", "home/.codex/config.toml", "mcp_servers = 1", "`mcp_servers` is not a table"),
        ("opencode", "home/.config/opencode/plugins/outlast.ts", "// mine", "did not write it"),
        ("opencode", "home/.config/opencode/plugins/outlast/index.ts", "// mine", "did not write"),
    ] {
        let world = World::new();
        write(&world, name, text);
        setup(&world, &[host]).exits(125).says(name).says(cause);
        assert_eq!(world.read(name), text);
        assert!(!world.path("home/.claude.json").exists());
    }
}

#[test]
fn claude_codes_own_prefix_is_kept_and_put_back() {
    let (world, settings) = (World::new(), "home/.claude/settings.json");
    let own = "{\n  \"env\": {\n    \"CLAUDE_CODE_SHELL_PREFIX\": \"/own --flag\"\n  }\n}\n";
    write(&world, settings, own);
    let env = |file| serde_json::from_str::<Value>(&world.read(file)).unwrap()["env"].clone();
    setup(&world, &["claude", "--project"]).exits(0);
    assert_eq!(env(".claude/settings.local.json")["OUTLAST_INHERITED_PREFIX"], "/own --flag");
    for _ in 0..2 {
        setup(&world, &["claude"]).exits(0);
        assert_eq!(env(settings)["OUTLAST_REPLACED_PREFIX"], "/own --flag");
    }
    setup(&world, &["claude", "--no-bash"]).exits(0);
    assert_eq!(env(settings), json!({"CLAUDE_CODE_SHELL_PREFIX": "/own --flag"}));
    assert!(!world.path("home/.claude/outlast-prefix").exists());
    setup(&world, &["claude", "--remove"]).exits(0);
    assert_eq!(world.read(settings), own);
}

/// Runs `setup` with the two programs installed in `folder`.
fn setup_from(world: &World, folder: &str, args: &[&str]) -> Ran {
    let folder = world.path(folder);
    if !folder.exists() {
        fs::create_dir_all(&folder).unwrap();
        // By another process: a file that this one had open as a test forks could not be run.
        let programs = [OUTLAST.into(), Path::new(OUTLAST).with_file_name("outlast-full")];
        assert!(Command::new("cp").args(programs).arg(&folder).status().unwrap().success());
    }
    let mut setup = Command::new(folder.join("outlast"));
    setup.arg("setup").args(args).env_clear().current_dir(world.path(""));
    Running::new(setup.env("HOME", world.path("home")).env("OUTLAST_DIR", &world.state)).finish()
}

const COPIES: &str = "home/.local/share/outlast/bin";

#[test]
fn only_programs_in_a_runners_cache_are_to_be_copied() {
    let (world, mut last) = (World::new(), None);
    for (folder, is_cache) in [
        (".npm/_npx/6a9c/node_modules/outlast-linux-x64/bin", true),
        (".cache/uv/archive-v0/Xk2/bin", true),
        (".cache/pipx/6a9c/bin", true),
        (".cache/pnpm/dlx/6a9c/node_modules/outlast-linux-x64/bin", true),
        ("bunx-1000-outlast/node_modules/outlast-linux-x64/bin", true),
        (".local/share/uv/tools/outlast/bin", false),
        (".local/share/pipx/venvs/outlast/bin", false),
        ("archive-viewer/node_modules/outlast-linux-x64/bin", false),
    ] {
        if let Some(last) = last.replace(folder) {
            fs::create_dir_all(world.path(folder)).unwrap();
            fs::rename(world.path(last), world.path(folder)).unwrap();
        }
        let shown = setup_from(&world, folder, &["codex", "--dry-run"]).exits(0).stdout;
        let named = if is_cache { COPIES } else { folder };
        assert!(shown.contains(&format!("/{named}/outlast'")), "{folder}: {shown}");
        assert!(!world.path("home").exists());
    }
}

#[test]
fn a_setup_from_a_cache_replaces_older_copies_and_outlasts_the_cache() {
    let (world, cache) = (World::new(), "_npx/6a9c/bin");
    write(&world, &format!("{COPIES}/outlast-full"), "an older release");
    setup_from(&world, cache, &["claude"]).exits(0).says("are copied to").says(COPIES);
    setup_from(&world, cache, &["claude"]).exits(0).says("already set up");
    fs::remove_dir_all(world.path("_npx")).unwrap();
    for file in [".claude.json", ".claude/settings.json", ".claude/outlast-prefix"] {
        let text = world.read(&format!("home/{file}"));
        assert!(text.contains(COPIES) && !text.contains("_npx"), "{text}");
    }
    assert_eq!(fs::read_dir(world.path(COPIES)).unwrap().count(), 2);
    setup_from(&world, COPIES, &["claude"]).exits(0).says("already set up");
}

#[test]
fn no_config_is_written_if_the_programs_cannot_be_copied() {
    let world = World::new();
    write(&world, "home/.local", "not a folder");
    setup_from(&world, "_npx/6a9c/bin", &["codex"]).exits(125).says("cannot copy");
    assert!(!world.path("home/.codex").exists());
}

/// The installed hook, as its host would run it.
fn hook(world: &World, host: &str, file: &str) -> Command {
    setup(world, &[host]).exits(0);
    let config: Value = serde_json::from_str(&world.read(file)).unwrap();
    write(world, "input", &json!({"session_id": World::SESSION}).to_string());
    let mut hook = Command::new("/bin/sh");
    hook.args(["-c", config["hooks"]["Stop"][0]["hooks"][0]["command"].as_str().unwrap()]);
    hook.env_clear().stdin(File::open(world.path("input")).unwrap()).current_dir(world.path(""));
    hook
}

fn claude_hook(world: &World) -> Running {
    Running::new(&mut hook(world, "claude", "home/.claude/settings.json"))
}

fn has_waiter(world: &World) -> bool {
    let mut files = fs::read_dir(&world.state).unwrap();
    files.any(|file| file.unwrap().file_name().to_string_lossy().starts_with("waiter-"))
}

#[test]
fn one_waiter_wakes_claude_code_even_across_a_crash_of_the_daemon() {
    let world = World::new();
    claude_hook(&world).finish().exits(0);
    world.start(&format!("{}; echo built; exit 7", gate("go")));
    let waiter = claude_hook(&world);
    until("it waits", || has_waiter(&world));
    claude_hook(&world).finish().exits(0);
    world.kill_daemon();
    world.open("go");
    waiter.finish().exits(2).says("exit_code=\"7\"").says("\nbuilt\n");
    assert!(world.inbox().is_empty() && !has_waiter(&world));
}

#[test]
fn a_notice_that_is_not_worth_a_turn_ends_the_wait_and_stays() {
    let world = World::new();
    let job = world.start(&gate("never"));
    let waiter = claude_hook(&world);
    until("it waits", || has_waiter(&world));
    world.run(&["cancel", "--session", "other", &job]).exits(0);
    waiter.finish().exits(0);
    assert_eq!(world.only_notice()["state"], "cancelled");
}

#[test]
fn a_waiter_stays_while_a_wait_holds_the_only_notice_and_wakes_if_that_is_killed() {
    let world = World::new();
    let job = world.start("exit 7");
    world.only_notice();
    let (stdout, _reader) = stalled_stdout();
    let wait = Running::writing_to(&mut world.command(&["wait", &job]), Some(stdout));
    until("the notice is withheld", || world.inbox().is_empty());
    let waiter = claude_hook(&world);
    until("it waits", || has_waiter(&world));
    drop(wait);
    waiter.finish().exits(2).says("exit_code=\"7\"");
}

#[test]
fn a_waiter_leaves_when_the_last_job_is_collected_or_its_host_is_gone() {
    let world = World::new();
    let job = world.start(&gate("go"));
    write(&world, "input", &json!({"session_id": World::SESSION}).to_string());
    let mut host = Command::new("/bin/sh");
    host.args(["-c", "\"$0\" --dir state wake claude < input; :", env!("CARGO_BIN_EXE_outlast")]);
    let host = Running::new(host.env_remove("CLAUDE_PID").current_dir(world.path("")));
    until("it waits", || has_waiter(&world));
    drop(host);
    until("the orphan has left", || !has_waiter(&world));

    let waiter = claude_hook(&world);
    until("it waits", || has_waiter(&world));
    world.run(&["cancel", &job]).exits(0);
    waiter.finish().exits(0);
}

#[test]
fn a_notice_that_codex_cannot_be_given_stays() {
    let world = World::new();
    world.ended(&world.start("exit 7"));
    let mut hook = hook(&world, "codex", "home/.codex/hooks.json");
    Running::new(hook.env("PATH", world.path("empty"))).finish().exits(0).prints("");
    until("it gives up", || world.read("state/daemon.log").contains("cannot run `codex queue`"));
    assert_eq!(world.only_notice()["exit_code"], 7);
}
