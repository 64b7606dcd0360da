//! The config file, right and wrong.

use crate::harness::{World, assert_fields};

const SAMPLE: &str = "\
# Limits.
plugins = ['shell']
[tool.shell]
timeout = '50ms'
[shell]
withhold = ['FAKE_*']
max_log = '1MiB'
";

#[test]
fn every_mistake_is_refused_with_its_line_and_changes_nothing() {
    let world = World::new();
    world.configure(SAMPLE);
    world.daemon();
    for (config, line, cause) in [
        ("plugin = []", 1, "key \"plugin\"; the nearest is `plugins`"),
        ("\n[retension]", 2, "key \"retension\"; the nearest is `retention`"),
        ("[retention]\nmax_bytes = 1\n", 2, "unknown key \"max_bytes\""),
        ("[retention]\nmax-size = 1\n", 2, "the nearest is `max_size`"),
        ("[defaults]\n\nIdleTimeout = '1s'", 3, "the nearest is `idle_timeout`"),
        ("[shell]\nwithold = []", 2, "the nearest is `withhold`"),
        ("\n[tool.shel]\ntimeout = '1s'", 2, "tool \"shel\"; the nearest is `shell`"),
        ("plugins = [\n'shell',\n'shelll']", 3, "plugin \"shelll\"; the nearest is `shell`"),
        ("plugins = [\n'shell',\n'shell']", 3, "listed twice"),
        ("[defaults]\ntimeout = 30", 2, "with its unit"),
        ("[retention]\n\nmax_size = 'big'", 3, "\"big\" is not a size"),
        ("\ndefaults = 1", 2, "expected a table"),
        ("[shell]\nmax_log = '10B'", 2, "at least 1KiB"),
        ("[shell]\nprogram = 'bash -l'", 2, "with no arguments"),
        ("[shell]\nprogram = '~/no-such-shell'", 2, "not a file that can be run"),
        ("[shell]\nprogram = '/etc/passwd'", 2, "not a file that can be run"),
        ("[shell]\nprogram = 'no-such-shell'", 2, "give its full path"),
        ("[shell]\nprogram = 'bin/sh'", 2, "give its full path"),
        ("[shell]\nprogram = ''", 2, "give its full path"),
        ("[shell]\n[shell]", 2, "duplicate"),
        ("\n[mcp.docs]", 2, "[mcp.docs]: give either `command` or `url`"),
        ("[mcp.docs]\ncomand = 'x'", 2, "the nearest is `command`"),
        ("[mcp.docs]\nurl = 'nowhere'", 1, "must start with http"),
        ("[mcp.docs]\nurl = 'nowhere'\nargs = ['x']", 1, "go with `command`"),
        ("[mcp.docs]\ncommand = 'x'\nheaders.a = 'b'", 1, "goes with `url`"),
        ("[mcp.docs]\ncommand = 'x'\ntype = 'http'", 1, "goes with `url`"),
        ("[mcp.docs]\ncommand = 'x'\ntype = 'pipe'", 3, "`stdio`"),
        ("[mcp.'a b']\ncommand = 'x'", 1, "only letters"),
        ("plugins = ['mcp.doc']\n[mcp.docs]\ncommand = 'x'", 1, "the nearest is `mcp.docs`"),
        ("[mcp.docs]\ncommand = 'x'\n[tool.doc_find]", 3, "the nearest is `docs_TOOL`"),
        ("[defaults]\npermission = 'maybe'", 2, "`allow`, `deny`, `ask`"),
        ("[defaults]\ntimeout = 10m", 2, "quoted"),
    ] {
        for saved in [config.into(), format!("\u{feff}{}", config.replace('\n', "\r\n"))] {
            world.configure(&saved);
            let place = format!("config.toml is wrong: line {line}: ");
            world.run(&["reload"]).exits(125).says(&place).says(cause);
        }
    }
    world.run(&["run", "--", "sleep 300"]).exits(124);
}

#[test]
fn a_config_reads_the_same_however_an_editor_saved_it() {
    let world = World::new();
    world.configure(SAMPLE);
    world.daemon();
    for saved in [
        SAMPLE.replace('\n', "\r\n"),
        format!("\u{feff}{SAMPLE}"),
        SAMPLE.replace('\n', " \t\n\n  ").replace("[shell]", "[ shell ]"),
        SAMPLE.replace("'50ms'", "' 50 ms '").replace("'1MiB'", "'1 MiB '").trim_end().into(),
    ] {
        world.configure(&saved);
        assert_fields!(world.json(&["reload"]), {"kept": ["shell"], "started": []});
        world.run(&["run", "--", "sleep 300"]).exits(124);
    }
}

#[test]
fn retention_applies_at_start_and_at_reload() {
    let world = World::new();
    let prune_after_a_job = || {
        world.run(&["run", "--", "seq 10000"]).exits(0);
        world.http("POST /v1/prune", "{}").1
    };
    world.configure("[retention]\nmax_size = '1KiB'");
    assert_fields!(prune_after_a_job(), {"removed": 1, "kept_recent": 0});
    world.configure("");
    world.json(&["reload"]);
    assert_fields!(prune_after_a_job(), {"removed": 0, "kept_recent": 1});
    world.configure("[retention]\nmax_age = 0");
    world.json(&["reload"]);
    assert_fields!(prune_after_a_job(), {"removed": 2, "kept_recent": 0});
}

#[test]
fn a_server_that_does_not_start_leaves_the_other_plugins_working() {
    let world = World::new();
    world.configure(
        "plugins = ['shell', 'jobs', 'execute', 'mcp.docs']
        [defaults]
        timeout = '10m'
        [mcp.docs]
        command = 'false'
        args = ['some-server']",
    );
    let reload = world.run(&["reload", "--json"]).exits(125).says("mcp.docs did not start");
    assert_fields!(reload.json(), {"kept": ["shell", "jobs", "execute"], "failed": ["mcp.docs"]});
    world.run(&["run", "--", "true"]).exits(0);
}

#[test]
fn the_shell_may_be_given_from_the_home_directory() {
    let world = World::new();
    std::os::unix::fs::symlink("/bin/sh", world.path("my sh")).unwrap();
    world.configure("[shell]\nprogram = '~/my sh'");
    let mut run = world.command(&["run", "--", "echo $0"]);
    let ran = crate::harness::Running::new(run.env("HOME", world.path(""))).finish();
    ran.exits(0).prints(&format!("{}\n", world.path("my sh").display()));
}
