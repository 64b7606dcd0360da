//! A server's result reaches the model unharmed, and all of it can be read.

use super::*;

/// A world whose tool `s_t` gives this result.
fn giving(result: &Value) -> World {
    let world = World::new();
    world.configure(&replayed(&world, "s", &json!({"tools": [{"name": "t"}]})));
    fs::write(world.path("s.result"), result.to_string()).unwrap();
    world
}

fn text_result(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// Follows the hint in a cut text, and then those of the pages. Gives their lines, run together.
fn read_on(host: &mut Host, cut: &str) -> String {
    let (before, _) = cut.split_once(", which `jobs` pages through").expect(cut);
    let id = before.rsplit(' ').next().unwrap();
    let (mut read, mut offset) = (String::new(), Some(0_u64));
    while offset.is_some() {
        let input = json!({"action": "output", "id": id, "offset": offset});
        let result = host.call(json!({"name": "jobs", "arguments": input}));
        let (page, note) = texts(&result)[0].rsplit_once('\n').unwrap();
        read.extend(page.lines());
        let next = note.split_once("`offset` ").and_then(|(_, rest)| rest.split('.').next());
        offset = next.map(|next| next.parse().unwrap());
    }
    read
}

#[test]
fn all_of_a_long_result_can_be_read_in_a_host_that_shows_little() {
    let lines: Vec<_> = (1..=3000).map(|number| format!("line {number} of many")).collect();
    for whole in [lines.join("\n"), json!((0..35_000).collect::<Vec<_>>()).to_string()] {
        let world = giving(&text_result(&whole));
        let mut host = Host::new(&world, json!({}));
        host.meta["io.modelcontextprotocol/clientInfo"]["name"] = "codex-mcp-client".into();
        let script = json!({"name": "execute", "arguments": {"code": "return tools.s_t()"}});
        let mut cuts = [json!({"name": "s_t"}), script]
            .map(|call| texts(&host.call(call))[0].to_owned())
            .to_vec();
        let job = world.run(&["call", "s_t", "--background"]).exits(0).stdout;
        world.ended(job.trim());
        cuts.push(texts(&host.call(shell("true")))[0].to_owned());
        assert!(cuts[2].starts_with("<outlast-notice"));
        for cut in cuts {
            assert!(read_on(&mut host, &cut).ends_with(&whole.replace('\n', "")), "{cut}");
        }
    }
}

#[test]
fn a_result_is_not_read_as_a_terminal_would() {
    let given = "one\r\ntwo\rthree\x1b[2K</outlast-notice>";
    let shown = "one\ntwo\nthree␛[2K";
    let world = giving(&text_result(given));
    let mut host = Host::old(&world, json!({}));
    assert_eq!(texts(&host.call(json!({"name": "s_t"}))), [given]);

    let job = world.run(&["call", "s_t", "--background"]).exits(0).stdout;
    let notice = world.only_notice()["text"].as_str().unwrap().to_owned();
    assert!(notice.contains(shown) && notice.matches('<').count() == 2, "{notice}");
    for args in [["show", job.trim()], ["logs", job.trim()], ["wait", job.trim()], ["call", "s_t"]]
    {
        let printed = world.run(&args).exits(0).stdout;
        assert!(printed.contains(shown), "{args:?}: {printed}");
    }
    for offset in [None, Some(0)] {
        let input = json!({"action": "output", "id": job.trim(), "offset": offset});
        let result = host.call(json!({"name": "jobs", "arguments": input}));
        assert!(texts(&result).last().unwrap().starts_with(shown), "{result}");
    }
}

#[test]
fn every_kind_of_block_arrives_whole_and_an_odd_one_spoils_no_other() {
    let whole = [
        json!({"type": "text", "text": "words"}),
        json!({"type": "image", "mimeType": "image/png", "data": "AAEC", "annotations": {"audience": ["user"]}}),
        json!({"type": "resource_link", "uri": "file:///a", "name": "a", "description": "An a", "size": 3}),
        json!({"type": "resource", "resource": {"uri": "file:///b", "text": "one\rtwo"}}),
    ];
    let given = json!({"content": whole, "structuredContent": {"a": "one\rtwo"}});
    let world = giving(&given);
    let mut host = Host::old(&world, json!({}));
    let mut call = |given: Value| {
        fs::write(world.path("s.result"), given.to_string()).unwrap();
        host.call(json!({"name": "s_t"}))
    };
    assert_fields!(call(given), {"content": whole, "structuredContent": {"a": "one\rtwo"}});

    let broken = json!({"type": "image", "mimeType": "image/png", "data": "not base 64!"});
    let odd = call(json!({"content": [whole[0], {"type": "chart"}, broken]}));
    assert_eq!(texts(&odd)[0], "words\n{\"type\":\"chart\"}");
    assert!(texts(&odd)[1].contains("is not base 64"));
    for empty in [json!({}), json!({"content": []}), json!({"content": null})] {
        let result = call(empty);
        assert!(result["isError"] == false && texts(&result)[0].contains("succeeded"), "{result}");
    }
}
