//! The mcp plugin, against servers that fail or write odd things.

use std::{
    fs,
    os::unix::fs::PermissionsExt as _,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use futures::future::join_all;
use outlast::{Call, Generation, JobState, Runtime, Session, mcp::McpServer};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::harness::{Place, assert_has, soon, until};

const HELLO: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"t","version":"1"}}"#;
const TOOLS: &str = r#"{"tools":[{"name":"say","inputSchema":{"type":"object"}}]}"#;
/// In what a test has a server say, `@` stands for the call's id and `~` for a byte that is not UTF-8.
const FINE: &str =
    r#"{"jsonrpc":"2.0","id":@,"result":{"content":[{"type":"text","text":"fine"}]}}"#;
const JSON: &str = "200 OK\r\ncontent-type: application/json\r\n\r\n";
const EVENTS: &str = "200 OK\r\ncontent-type: text/event-stream\r\n\r\n";

/// The text of a result, or a part of an error.
type Outcome<'a> = Result<&'a str, &'a str>;

struct Rig {
    session: Session,
    _runtime: Runtime,
    place: Place,
}

impl Rig {
    /// Fails with the reason that the server did not start.
    async fn new(place: Place, server: McpServer) -> Result<Self, String> {
        let (runtime, session) = place.open().await;
        let activation = soon(runtime.activate([Generation::new("t", 1, server)])).await.unwrap();
        match activation.errors.get("t") {
            Some(error) => Err(error.to_string()),
            None => Ok(Self { session, _runtime: runtime, place }),
        }
    }

    async fn expect(&self, say: &str, expected: Outcome<'_>) {
        let job = soon(self.session.call(Call::new("t_say", json!({"say": say})))).await.unwrap();
        let report = soon(job.ended()).await.unwrap();
        match expected {
            Ok(text) => {
                assert_eq!(report.job.state, JobState::Succeeded, "{say}: {:?}", report.job.error);
                assert_has(report.result.unwrap().text, text);
            }
            Err(part) => assert_plain(&report.job.error.expect(say), part),
        }
    }
}

#[track_caller]
fn assert_plain(error: &str, part: &str) {
    assert_has(error, part);
    for unwanted in ["rmcp", "reqwest", "::", "Transport", "sesame"] {
        assert!(!error.contains(unwanted), "{unwanted:?} is in {error:?}");
    }
}

/// Messages that both transports must take, and what comes of a call that gets each.
fn odd_messages() -> Vec<(String, Outcome<'static>)> {
    let result = |result| format!(r#"{{"jsonrpc":"2.0","id":@,"result":{result}}}"#);
    let error = |id, error| format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#);
    let unknown = r#"{"resultType":"complete","content":[{"type":"hologram"},{"type":"text","text":"fine"}]}"#;
    vec![
        (FINE.replace("fine", r"a\ud83d b~"), Ok("a\u{fffd} b\u{fffd}")),
        (format!("\u{feff}{FINE}\r"), Ok("fine")),
        (format!(r#"[{{"jsonrpc":"2.0","method":"news","params":[1]}},7,{FINE}]"#), Ok("fine")),
        (FINE.replace('@', r#""@""#), Ok("fine")),
        (FINE.replace('@', r#"@.0,"error":null"#), Ok("fine")),
        (FINE.replace(r#""jsonrpc":"2.0","#, ""), Ok("fine")),
        (
            FINE.replace("]}", r#"],"isError":null,"structuredContent":null,"_meta":null}"#),
            Ok("fine"),
        ),
        (result(unknown), Ok("fine")),
        (result(r#"{"content":null}"#), Ok("")),
        (result("7"), Err("is no object")),
        (result(r#"{"structuredContent":NaN}"#), Err("not MCP")),
        (error("@", r#""no such row""#), Err("no such row")),
        (error("null", r#"{"code":-32700,"message":"Parse error"}"#), Err("Parse error")),
    ]
}

/// Requests of a server, each with a part of the reply that it must get.
const REQUESTS: [(&str, &str); 5] = [
    (r#"{"jsonrpc":"2.0","id":"a","method":"ping","params":null}"#, r#""id":"a","result""#),
    (r#"{"jsonrpc":"2.0","id":"b","method":"sampling/createMessage"}"#, r#""id":"b","error""#),
    (r#"{"jsonrpc":"2.0","id":"c","method":"news","params":[1]}"#, r#""id":"c","error""#),
    (r#"{"jsonrpc":"2.0","id":"d","method":"news","params":{"x":NaN}}"#, r#""id":"d","error""#),
    (
        r#"{"jsonrpc":"2.0","id":"e","method":"elicitation/create","params":{}}"#,
        r#""id":"e","error""#,
    ),
];

/// A stdio server that, for a call, runs the script that the input names. Replies go to `heard`.
async fn scripted() -> Rig {
    let script = r#"
        say() { printf '%s\n' "$1" | sed "s/@/$id/g" | tr '~' '\377'; }
        answer() { say '{"jsonrpc":"2.0","id":@,"result":'"$1}"; }
        echo 'Server listening'
        while read -r line; do
            id=${line#*\"id\":}; id=${id%%,*}
            case $line in
                *server/discover*) say '{"jsonrpc":"2.0","id":@,"error":{"code":-32601,"message":"no"}}' ;;
                *'"initialize"'*) answer "$HELLO" ;;
                *tools/list*) answer "$TOOLS" ;;
                *tools/call*) name=${line#*\"say\":\"}; . "./${name%%\"*}" ;;
                *) printf '%s\n' "$line" >> heard ;;
            esac
        done"#;
    let place = Place::new();
    let server = McpServer::stdio("t", "sh").args(["-c", script]).cwd(place.path(""));
    let server = server.env("HELLO", HELLO).env("TOOLS", TOOLS).env("FINE", FINE);
    Rig::new(place, server).await.unwrap()
}

impl Rig {
    async fn expect_of_script(&self, script: &str, expected: Outcome<'_>) {
        static SCRIPTS: AtomicUsize = AtomicUsize::new(0);
        let name = format!("script{}", SCRIPTS.fetch_add(1, SeqCst));
        fs::write(self.place.path(&name), script).unwrap();
        println!("{name}: {script}");
        self.expect(&name, expected).await;
    }
}

#[tokio::test]
async fn an_odd_line_ends_its_own_call_and_spares_a_neighbour() {
    let rig = scripted().await;
    let slow =
        r#"touch held; (until [ -e go ] || [ ! -e held ]; do sleep 0.05; done; say "$FINE") &"#;
    // An error with no id cannot be matched to a call for certain, so it is tested with only one
    // call open.
    let (orphans, addressed): (Vec<_>, Vec<_>) =
        odd_messages().into_iter().partition(|(message, _)| !message.contains('@'));
    for (message, expected) in orphans {
        rig.expect_of_script(&format!("say '{message}'"), expected).await;
    }
    let others = async {
        until(|| rig.place.path("held").exists()).await;
        for (message, expected) in addressed {
            rig.expect_of_script(&format!("say '{message}'"), expected).await;
        }
        let logs =
            r#"say '{"level":"error","id":@,"error":"x"}'; say "got $line"; printf 'Working... '"#;
        rig.expect_of_script(&format!(r#"{logs}; say "$FINE""#), Ok("fine")).await;
        let long =
            r#"printf '{"result":"'; head -c 70000000 /dev/zero; say '","jsonrpc":"2.0","id":@}'"#;
        rig.expect_of_script(long, Err("over 64 MiB")).await;
        rig.expect_of_script(r#"head -c 5000000 /dev/zero >&2; say "$FINE""#, Ok("fine")).await;
        for (request, reply) in REQUESTS {
            rig.expect_of_script(&format!(r#"say '{request}'; say "$FINE""#), Ok("fine")).await;
            let heard = || fs::read_to_string(rig.place.path("heard")).unwrap();
            until(|| heard().contains(reply)).await;
        }
        fs::write(rig.place.path("go"), "").unwrap();
    };
    tokio::join!(rig.expect_of_script(slow, Ok("fine")), others);
}

#[tokio::test]
async fn a_stdio_server_that_lives_on_without_its_streams_is_replaced() {
    let cases = [
        ("exec >&-; sleep 600", None, "closed its stdout"),
        (r#"exec <&-; say "$FINE"; sleep 600"#, Some("fine"), "closed its stdin"),
        (r#"say "$FINE"; sleep 600"#, Some("fine"), "stopped reading its stdin"),
    ];
    join_all(cases.map(async |(mut script, first, cause)| {
        let rig = scripted().await;
        if let Some(text) = first {
            rig.expect_of_script(script, Ok(text)).await;
            script = "";
        }
        rig.expect_of_script(script, Err(cause)).await;
        rig.expect_of_script(r#"say "$FINE""#, Ok("fine")).await;
    }))
    .await;
}

#[tokio::test]
async fn a_command_that_cannot_be_run_is_explained() {
    let files = Place::new();
    for (name, mode) in [("plain", 0o644), ("dos", 0o755)] {
        fs::write(files.path(name), "#!/bin/sh\r\n").unwrap();
        fs::set_permissions(files.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    let cases = [
        (McpServer::stdio("t", "no-such-server"), "not found on PATH"),
        (McpServer::stdio("t", "sh -c true"), "goes in `args`"),
        (McpServer::stdio("t", files.path("plain")), "chmod +x"),
        (McpServer::stdio("t", files.path("dos")), "its interpreter"),
        (McpServer::stdio("t", "sh").cwd(files.path("absent")), "Check `cwd`"),
    ];
    for (server, part) in cases {
        assert_plain(&Rig::new(Place::new(), server).await.err().expect(part), part);
    }
}

/// An HTTP server whose response to a call is the call's input, from the status on.
#[derive(Default)]
struct Mock {
    /// The response to every request, if there is one.
    always: Mutex<Option<String>>,
    /// The response to a session that it does not know.
    stale: Mutex<String>,
    /// The one session that it knows.
    session: AtomicUsize,
    calls: AtomicUsize,
    heard: Mutex<String>,
}

impl Mock {
    async fn serve(self: &Arc<Self>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp?key=sesame-1", listener.local_addr().unwrap());
        let mock = self.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(mock.clone().attend(socket));
            }
        });
        url
    }

    async fn rig(self: &Arc<Self>) -> Result<Rig, String> {
        let server = McpServer::http("t", self.serve().await);
        Rig::new(Place::new(), server.header("authorization", "Bearer sesame-2")).await
    }

    async fn attend(self: Arc<Self>, socket: TcpStream) -> std::io::Result<()> {
        let (mut socket, mut head) = (BufReader::new(socket), String::new());
        while socket.read_line(&mut head).await? > 2 {}
        let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |n| n.parse().unwrap())];
        socket.read_exact(&mut body).await?;
        self.heard.lock().unwrap().push_str(&String::from_utf8_lossy(&body));
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let answer = |result| format!(r#"{JSON}{{"jsonrpc":"2.0","id":@,"result":{result}}}"#);
        let session = header("mcp-session-id: ").map(|id| id.parse().unwrap());
        let always = self.always.lock().unwrap().clone();
        let response = match (always, message["method"].as_str(), header("last-event-id: ")) {
            _ if header("user-agent: outlast/").is_none() => "403 Forbidden\r\n\r\n".into(),
            (Some(always), ..) => always,
            (_, Some("server/discover"), _) => "400 Bad Request\r\n\r\n".into(),
            (_, Some("initialize"), _) => {
                let session = self.session.fetch_add(1, SeqCst) + 1;
                answer(HELLO).replacen('\n', &format!("\nmcp-session-id: {session}\r\n"), 1)
            }
            _ if session != Some(self.session.load(SeqCst)) => self.stale.lock().unwrap().clone(),
            (_, Some("tools/list"), _) => answer(TOOLS),
            (_, Some("tools/call"), _) => {
                self.calls.fetch_add(1, SeqCst);
                message["params"]["arguments"]["say"].as_str().unwrap().into()
            }
            (_, _, Some(id)) if id != "lost" => {
                format!("{EVENTS}data: {}\n\n", FINE.replace('@', id))
            }
            _ if head.starts_with("POST") => "202 Accepted\r\n\r\n".into(),
            _ => "405 Method Not Allowed\r\n\r\n".into(),
        };
        let response = format!("HTTP/1.1 {response}").replace('@', &message["id"].to_string());
        let bytes = response.bytes().map(|byte| if byte == b'~' { 0xff } else { byte });
        socket.write_all(&bytes.collect::<Vec<_>>()).await
    }
}

#[tokio::test]
async fn an_odd_message_over_http_ends_its_call() {
    let mock = Arc::<Mock>::default();
    let rig = mock.rig().await.unwrap();
    for (message, expected) in odd_messages() {
        rig.expect(&format!("{JSON}{message}"), expected).await;
        let events = format!("{EVENTS}: hello\nodd\nretry: soon\n\ndata: {message}\n\n");
        rig.expect(&events, expected).await;
    }
    for (request, reply) in REQUESTS {
        rig.expect(&format!("{EVENTS}data: {request}\r\n\r\ndata: {FINE}"), Ok("fine")).await;
        until(|| mock.heard.lock().unwrap().contains(reply)).await;
    }
}

#[tokio::test]
async fn a_response_with_no_answer_ends_its_call_which_runs_once_and_keeps_the_session() {
    let broken = "200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: 999\r\n\r\n";
    let cases: [(&str, Outcome); 13] = [
        ("401 No\r\n\r\nsesame-1 and sesame-2 have expired", Err("`headers`")),
        ("403 No\r\n\r\n", Err("mcp-remote")),
        ("429 No\r\nretry-after: 7\r\n\r\n", Err("Try again in 7 s")),
        ("502 No\r\n\r\n<html>", Err("HTTP 502 Bad Gateway. Look")),
        ("302 Go\r\nlocation: /login?key=sesame\r\n\r\n", Err("/login. If")),
        ("200 OK\r\ncontent-type: text/html\r\n\r\n<p>Sign in", Err("an HTML page")),
        ("202 Accepted\r\n\r\n", Err("sent no answer")),
        (&format!("{JSON}{}", FINE.replace('@', "999")), Err("sent no answer")),
        ("", Err("ended before its answer")),
        (EVENTS, Err("ended before its answer")),
        (&format!("{broken}data: {{"), Err("ended before its answer")),
        (&format!("{broken}id: lost\ndata:\n\n"), Err("ended before its answer")),
        (&format!("{broken}id: @\ndata:\n\n"), Ok("fine")),
    ];
    let mock = Arc::<Mock>::default();
    let rig = mock.rig().await.unwrap();
    join_all(cases.map(|(response, expected)| rig.expect(response, expected))).await;
    assert_eq!((mock.calls.load(SeqCst), mock.session.load(SeqCst)), (cases.len(), 1));
}

#[tokio::test]
async fn after_an_http_server_restarts_the_next_call_works() {
    let unknown = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No session"}}"#;
    let cases = [
        (format!("400 No\r\n\r\n{unknown}"), Err("may have restarted")),
        (format!("400 No\r\n\r\n{}", unknown.replace("null", "@")), Err("may have restarted")),
        (format!("{JSON}{unknown}"), Err("No session")),
        (format!("404 No\r\n\r\n{unknown}"), Ok("fine")),
    ];
    join_all(cases.map(async |(stale, first)| {
        let mock = Arc::<Mock>::default();
        let rig = mock.rig().await.unwrap();
        *mock.stale.lock().unwrap() = stale;
        mock.session.fetch_add(1, SeqCst);
        rig.expect(&format!("{JSON}{FINE}"), first).await;
        rig.expect(&format!("{JSON}{FINE}"), Ok("fine")).await;
        assert_eq!(mock.calls.load(SeqCst), 1 + usize::from(first.is_ok()));
    }))
    .await;
}

#[tokio::test]
async fn an_http_server_that_cannot_be_used_is_explained() {
    let cases = [
        ("401 No\r\nwww-authenticate: Bearer\r\n\r\n".into(), "OAuth is not offered"),
        ("404 No\r\n\r\nCannot POST /mcp?key=sesame-1".into(), "old SSE transport"),
        ("405 No\r\n\r\n".into(), "old SSE transport"),
        (format!("{EVENTS}event: endpoint\ndata: /messages\n\n"), "it speaks the old SSE"),
        ("307 Go\r\nlocation: /mcp\r\n\r\n".into(), "redirects without end"),
        ("503 No\r\n\r\n".into(), "HTTP 503"),
        (format!(r#"{JSON}{{"status":"ok"}}"#), "not MCP"),
        (format!("{JSON}{FINE}"), "Check that it is an MCP server"),
    ];
    for (always, part) in cases {
        let mock = Arc::new(Mock { always: Mutex::new(Some(always)), ..Mock::default() });
        assert_plain(&mock.rig().await.err().expect(part), part);
    }

    // A socket that is bound and does not listen keeps the port from every other test.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let refused = format!("http://me:sesame@{}/sesame", closed.local_addr().unwrap());
    for (url, part) in [(&*refused, "Start the server"), ("localhost:1/mcp", "starts with http")] {
        let server = McpServer::http("t", url);
        assert_plain(&Rig::new(Place::new(), server).await.err().expect(part), part);
    }
}

#[test]
fn a_server_on_loopback_is_reached_without_the_proxy() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    // This runs in a process of its own, because all the tests in a process share its environment.
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["mcp_faults::after_an_http_server_restarts_the_next_call_works", "--exact"])
        .env_clear()
        .env("HTTP_PROXY", format!("http://{}", closed.local_addr().unwrap()))
        .output()
        .unwrap();
    assert_has(String::from_utf8_lossy(&output.stdout), "ok. 1 passed");
}
