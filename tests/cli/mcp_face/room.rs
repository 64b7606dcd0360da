//! What fits in a result, and in a model's context.

use super::*;

#[test]
fn no_structured_content_can_hide_a_notice_that_rides_beside_it() {
    let world = World::new();
    add_mock(&world);
    world.start("true");
    let notice = world.only_notice();
    let result = Host::old(&world, json!({})).call(echo("words", json!({"a": 1}), false));
    assert_eq!(result.get("structuredContent"), None);
    assert_eq!(texts(&result), [notice["text"].as_str().unwrap(), "words\n{\"a\":1}"]);
}

#[test]
fn notices_come_first_and_no_result_is_longer_than_its_host_shows() {
    for (name, shown) in
        [("codex-mcp-client", 10_000), ("claude-code", 50_000), ("other", 50 << 10)]
    {
        let world = World::new();
        let long = |mark| format!("seq -f 'line %090g' 2000; echo mark{mark}");
        (0..4).for_each(|mark| drop(world.ended(&world.start(&long(mark)))));
        let mut host = Host::new(&world, json!({}));
        host.meta["io.modelcontextprotocol/clientInfo"]["name"] = name.into();
        for mark in 0..4 {
            let result = host.call(shell(&long(9)));
            let [notice, own] = texts(&result).try_into().unwrap();
            assert!(notice.ends_with(&format!("mark{mark}\n</outlast-notice>")), "{notice}");
            assert!(
                own.starts_with("[Earlier output is cut") && own.trim_end().ends_with("mark9"),
                "{own}"
            );
            assert!(notice.len() + own.len() <= shown, "{name}");
        }
        host.leave_nothing(&world);
    }
}

#[test]
fn the_built_in_tools_take_little_of_a_models_context() {
    let tools = Host::old(&World::new(), json!({})).ask("tools/list", json!({}))["tools"].clone();
    // They take 4.2 bytes a token in o200k_base, so this keeps them under 1,500 tokens.
    assert!(tools.to_string().len() <= 6250, "{}", tools.to_string().len());
}

#[test]
fn structured_content_hides_no_log_or_failure_and_escapes_no_bound() {
    let world = World::new();
    add_mock(&world);
    let mut host = Host::old(&world, json!({}));
    let script = |code| json!({"name": "execute", "arguments": {"code": code}});
    for (call, start) in [
        (script("console.log('LOG'); return {a: 1}"), "LOG\n{\"a\":1}"),
        (script("return 'hello'"), "hello"),
        (script("return {a: 'x'.repeat(750000)}"), ""),
        (echo("words", json!({"a": 1}), true), "words\n{\"a\":1}\n[job_"),
        (echo("words", json!([1]), false), "words\n[1]"),
        (echo("words", json!({"a": "x".repeat(60_000)}), false), "words\n[A long structured"),
    ] {
        let result = host.call(call);
        let [text] = texts(&result).try_into().unwrap();
        assert!(text.starts_with(start) && text.len() <= 50 << 10, "{text}");
        assert_eq!(result.get("structuredContent"), None);
    }
    let small = host.call(echo("words", json!({"a": 1}), false));
    assert_fields!(small, {"structuredContent": {"a": 1}});
}
