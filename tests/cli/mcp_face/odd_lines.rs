//! Whatever a host sends, each request is answered and the next is served.

use super::*;

#[test]
fn every_request_is_answered_however_odd_its_line() {
    let world = World::new();
    let mut host = Host::start(&mut Host::command(&world, &[]), json!({}));
    host.say(json!({"id": "never asked", "result": {}}));
    assert_eq!(host.ask("initialize", json!({"protocolVersion": 7}))["code"], -32602);
    host.ask("initialize", hello(json!({})));

    let request = |rest: &str| format!(r#"{{"jsonrpc":"2.0","id":9,{rest}}}"#);
    let call = |params: &str| request(&format!(r#""method":"tools/call","params":{params}"#));
    let echo = |word: &str| {
        call(&format!(r#"{{"name":"shell","arguments":{{"command":"echo {word}"}}}}"#))
    };
    let exchange = |line: &[u8]| {
        host.server.stdin.as_ref().unwrap().write_all(&[line, b"\r\n\n"].concat()).unwrap();
        host.hear()
    };
    let not_utf8 = echo("a?").bytes().map(|it| if it == b'?' { 0xff } else { it }).collect();
    for (line, said) in [
        (echo(r"a\ud83d").into_bytes(), "a\u{fffd}"),
        (not_utf8, "a\u{fffd}"),
        (format!("\u{feff}{}", echo("a")).into_bytes(), "a"),
        (format!("[{}]", echo("a")).into_bytes(), "a"),
    ] {
        assert_eq!(texts(&exchange(&line)["result"]), [said]);
    }
    let no_arguments = exchange(call(r#"{"name":"shell","arguments":null}"#).as_bytes());
    assert!(no_arguments["result"].to_string().contains("missing field"), "{no_arguments}");
    for (line, id, code, cause) in [
        (call(r#"{"name":7}"#), json!(9), -32602, "name"),
        (call(r#"{"name":"shell","arguments":"ls"}"#), json!(9), -32602, "arguments"),
        (call("7"), json!(9), -32602, "tools/call"),
        (request(r#""method":"tools/call""#), json!(9), -32602, "name"),
        (request(r#""method":"no/such""#), json!(9), -32601, "no/such"),
        (request(r#""method":7"#), json!(9), -32600, "method"),
        (r#"{"id":"a","method":"ping"}"#.into(), json!("a"), -32600, "jsonrpc"),
        (r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#.into(), json!(1.5), -32600, "integer"),
        (call(&("[".repeat(500) + &"]".repeat(500))), json!(9), -32700, "recursion"),
        (call(r#"{"name":"#), json!(9), -32700, "not JSON"),
        (echo(&"a".repeat(17 << 20)), json!(9), -32700, "16 MiB"),
        ("hello".into(), json!(null), -32700, "not JSON"),
    ] {
        let response = exchange(line.as_bytes());
        assert!(response["id"] == id && response["error"]["code"] == code, "{response}");
        assert!(response["error"]["message"].as_str().unwrap().contains(cause), "{response}");
    }
    host.say(json!({"method": "notifications/cancelled", "params": 7}));
    assert_eq!(texts(&host.call(shell("echo still"))), ["still"]);
}
