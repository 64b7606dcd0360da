//! `outlast` as opencode's shell. The tests in `tests/outside` run it under the real opencode.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_bar_on_the_background_refuses_only_the_calls_that_ask_for_it() {
    let world = World::new();
    world.configure("[tool.shell]\nallow_background = false");
    let shim = |background| {
        let options =
            json!({"name": "oc", "shell": "sh", "background": background, "timeout_ms": 0});
        let mut command = world.command(&["-c", "echo hi; exit 7"]);
        Running::new(command.env("OUTLAST_SHIM", options.to_string())).finish()
    };
    shim(false).exits(7).prints("hi\n");
    shim(true).exits(125).prints("").says("barred from the background");
    assert!(world.inbox().is_empty());
}
