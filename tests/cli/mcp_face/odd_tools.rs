//! Servers' lists as they come: odd schemas, odd names, and instructions.

use super::*;

fn named(names: &[&str]) -> Value {
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    json!({"tools": names.iter().map(tool).collect::<Vec<_>>()})
}

/// The listed tools of the servers.
fn listed(host: &mut Host) -> Vec<Value> {
    let mut tools = host.ask("tools/list", json!({}))["tools"].as_array().unwrap().clone();
    tools.retain(|tool| !["execute", "jobs", "shell"].contains(&tool["name"].as_str().unwrap()));
    tools
}

#[test]
fn an_odd_tool_is_mended_or_left_out_and_its_neighbours_are_served() {
    let object = |properties| json!({"type": "object", "properties": properties});
    let any = json!({"type": "object"});
    let schemas = [
        (json!({}), any.clone()),
        (json!(null), any.clone()),
        (json!("object"), any.clone()),
        (json!({"type": "array"}), any.clone()),
        (json!({"properties": [], "required": "a"}), any.clone()),
        (json!({"$schema": "http://127.0.0.1:1/dialect"}), any.clone()),
        (object(json!({"a": true, "b": 7})), object(json!({"a": {}, "b": {}}))),
        (
            object(json!({"a": {"type": "text"}, "b": {"type": "string", "required": true}})),
            object(json!({"a": {}, "b": {"type": "string"}})),
        ),
        (
            object(json!({"a": {"$ref": "http://127.0.0.1:1/a"}, "b": {"$ref": "#/gone"}})),
            object(json!({"a": {}, "b": {}})),
        ),
        (json!({"$ref": "#"}), json!({"$ref": "#", "type": "object"})),
    ];
    let tool = |(at, (given, _)): (usize, &(Value, Value))| json!({"name": format!("t{at}"), "inputSchema": given, "outputSchema": 1, "description": 2});
    let mut tools: Vec<_> = schemas.iter().enumerate().map(tool).collect();
    tools[0]["annotations"] = json!({"readOnlyHint": true, "destructiveHint": "no"});
    tools.extend([json!({"name": "t0"}), json!({"name": ""}), json!({}), json!(null)]);
    let world = World::new();
    world.configure(&replayed(&world, "s", &json!({"tools": tools, "nextCursor": "again"})));

    let mut host = Host::old(&world, json!({}));
    let tools = listed(&mut host);
    assert_eq!(tools.len(), schemas.len());
    assert_eq!(tools[0]["annotations"], json!({"readOnlyHint": true}));
    for (at, (tool, (_, offered))) in tools.iter().zip(&schemas).enumerate() {
        assert_eq!(tool["inputSchema"], *offered, "t{at}");
        assert_eq!(texts(&host.call(json!({"name": tool["name"]}))), [format!("s t{at}")]);
    }
}

#[test]
fn every_tool_gets_a_name_of_its_own_that_fits_and_keeps_its_old_one() {
    let long = ["1", "2"].map(|end| "x".repeat(70) + end);
    let names = ["b_c", "b.c", "b/c", "b c", "bé", &long[0], &long[1]];
    let world = World::new();
    let other = replayed(&world, "a_b", &named(&["c"]));
    world.configure(&(other + &replayed(&world, "a", &named(&names))));
    let mut host = Host::old(&world, json!({}));
    let tools = listed(&mut host);
    let mut reached = Vec::new();
    for tool in &tools {
        let name = tool["name"].as_str().unwrap();
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || it == '_';
        assert!(name.len() <= 64 && name.chars().all(is_allowed), "{name}");
        reached.push(texts(&host.call(json!({"name": name})))[0].to_owned());
    }
    for name in names {
        let said = format!("a {name}");
        assert!(reached.contains(&said), "{said}: {reached:?}");
        assert_eq!(texts(&host.call(json!({"name": format!("a_{name}")}))), [said]);
    }
    assert!(reached.contains(&"a_b c".into()), "{reached:?}");
    let script = json!({"name": "execute", "arguments": {"code": "return tools['a_b.c']()"}});
    assert_eq!(texts(&host.call(script)), ["a b.c"]);

    host.leave();
    world.run(&["stop"]).exits(0);
    assert_eq!(listed(&mut Host::old(&world, json!({}))), tools);
}

#[test]
fn a_rule_under_either_name_holds_under_both() {
    let world = World::new();
    let server = replayed(&world, "s", &named(&["a.b"]));
    world.configure(&server);
    let offered = listed(&mut Host::old(&world, json!({}))).remove(0);
    let names = ["s_a.b", offered["name"].as_str().unwrap()];
    for [one, other] in [names, [names[1], names[0]]] {
        let rule = |name, rule| format!("[tool.{name:?}]\n{rule}\n");
        let (allow, deny) = ("permission = 'allow'", "permission = 'deny'");
        for (config, refusal) in [
            (rule(one, deny) + &rule(other, allow), Some("may not run")),
            (rule(one, "allow_background = false"), Some("barred")),
            (format!("[defaults]\n{deny}\n") + &rule(one, allow), None),
        ] {
            world.configure(&(config + &server));
            world.run(&["reload"]).exits(0);
            for name in names {
                let call = world.run(&["call", name, "--background"]);
                match refusal {
                    Some(refusal) => call.exits(125).says(refusal),
                    None => call.exits(0),
                };
            }
        }
    }
}

#[test]
fn a_servers_instructions_come_in_the_handshake_or_else_with_its_tools() {
    let world = World::new();
    let mut early = Host::old(&world, json!({}));
    world.configure(&replayed(&world, "s", &named(&["a", "b"])));
    world.run(&["reload"]).exits(0);
    let said = "The MCP server \"s\" says of its tools, `s_*`:\nRead before you write.";
    let id = early.send("tools/list", json!({}));
    let list = std::iter::repeat_with(|| early.hear()).find(|it| it["id"] == id).unwrap();
    assert_eq!(list.to_string().matches("Read before you write.").count(), 1);

    let mut old = Host::start(&mut Host::command(&world, &[]), json!({}));
    let mut new = Host::new(&world, json!({}));
    for greeting in [old.ask("initialize", hello(json!({}))), new.ask("server/discover", json!({}))]
    {
        let instructions = greeting["instructions"].as_str().unwrap();
        assert!(instructions.starts_with("These tools") && instructions.ends_with(said));
    }
    assert!(listed(&mut old).iter().all(|tool| tool["description"] == ""));
}

#[test]
fn a_null_list_is_an_empty_one() {
    let world = World::new();
    world.configure(&replayed(&world, "s", &json!({"tools": null})));
    assert_eq!(Host::old(&world, json!({})).call(json!({"name": "s_t"}))["code"], -32602);
}
