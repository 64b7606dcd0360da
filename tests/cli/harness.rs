//! A private state directory, and short ways to run `outlast` in it.

use std::{
    fs::{self, File},
    io::{Read as _, Write as _},
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

pub(crate) const OUTLAST: &str = env!("CARGO_BIN_EXE_outlast");
/// How long a test waits for something that must happen, before it fails.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until `probe` gives a value.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

pub(crate) fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// Whether the process has a thread that has not exited.
pub(crate) fn is_alive(pid: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok())
        .any(|stat| !stat.rsplit_once(") ").unwrap().1.starts_with(['Z', 'X']))
}

/// Shell code that waits until [`World::open`] is called with this name, or the world is gone.
pub(crate) fn gate(name: &str) -> String {
    format!("until [ -e {name} ] || [ ! -d \"$PWD\" ]; do sleep 0.01; done")
}

/// A stdout that takes no more bytes, for as long as its other end is kept.
pub(crate) fn stalled_stdout() -> (Stdio, UnixStream) {
    let (mut ours, other_end) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    while ours.write(&[0; 4096]).is_ok() {}
    ours.set_nonblocking(false).unwrap();
    (OwnedFd::from(ours).into(), other_end)
}

/// A working directory and a state directory. Dropping it cancels its jobs and stops its daemon.
pub(crate) struct World {
    root: TempDir,
    pub(crate) state: PathBuf,
}

impl World {
    pub(crate) const SESSION: &str = "test";

    pub(crate) fn new() -> Self {
        let root = TempDir::new().unwrap();
        Self { state: root.path().join("state"), root }
    }

    /// A file in the working directory of every command.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Waits for a job to write one line to this file, as `echo $$ > name` does, and gives the pid.
    #[track_caller]
    pub(crate) fn pid_in(&self, name: &str) -> u32 {
        eventually(name, || self.read(name).strip_suffix('\n')?.parse().ok())
    }

    /// Lets jobs through the [`gate`] of this name.
    pub(crate) fn open(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }

    pub(crate) fn configure(&self, config: &str) {
        outlast_storage::make_private(&self.state).unwrap();
        fs::write(self.state.join("config.toml"), config).unwrap();
    }

    /// `outlast ARGS`, for a test that needs to change more.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(OUTLAST);
        command.args(args).current_dir(self.root.path()).stdin(Stdio::null());
        command.env("OUTLAST_DIR", &self.state).env("OUTLAST_SESSION", Self::SESSION);
        // The second keeps test daemons away from the user's systemd.
        command.env_remove("OUTLAST_NO_AUTOSTART").env_remove("XDG_RUNTIME_DIR");
        // The tests may themselves be run by an agent.
        for name in [
            "OUTLAST_CONVERSATION",
            "CLAUDE_CODE_SESSION_ID",
            "CLAUDE_CODE_SHELL_PREFIX",
            "CLAUDE_PID",
            "CODEX_THREAD_ID",
        ] {
            command.env_remove(name);
        }
        command
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Running {
        Running::new(&mut self.command(args))
    }

    #[track_caller]
    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        self.spawn(args).finish()
    }

    /// The JSON of a verb that must succeed.
    #[track_caller]
    pub(crate) fn json(&self, args: &[&str]) -> Value {
        self.run(&[&["--json"], args].concat()).exits(0).json()
    }

    /// Starts a script in the background, and gives its job's id.
    #[track_caller]
    pub(crate) fn start(&self, script: &str) -> String {
        self.run(&["start", "--", script]).exits(0).stdout.trim_end().into()
    }

    /// Waits for a job's ending without collecting its notice.
    #[track_caller]
    pub(crate) fn ended(&self, job: &str) -> Value {
        self.run(&["wait", "--json", "--peek", job]).json()
    }

    #[track_caller]
    pub(crate) fn inbox(&self) -> Vec<Value> {
        serde_json::from_value(self.json(&["inbox"])).unwrap()
    }

    /// Waits for a notice, and checks that it is the only one.
    #[track_caller]
    pub(crate) fn only_notice(&self) -> Value {
        self.json(&["inbox", "--wait", "20s"]);
        let [notice] = self.inbox().try_into().expect("exactly one notice");
        notice
    }

    /// The daemon's pid. It is started if need be.
    #[track_caller]
    pub(crate) fn daemon(&self) -> u32 {
        self.json(&["status"])["pid"].as_u64().unwrap() as u32
    }

    #[track_caller]
    pub(crate) fn kill_daemon(&self) {
        let pid = self.daemon();
        signal(pid, Signal::KILL);
        until("the daemon is dead", || !is_alive(pid));
    }

    /// Moves the commits that a killed daemon left in the journal into sled. No daemon may be running.
    pub(crate) fn merge_journal(&self) {
        let open =
            || outlast_storage::Store::open_as(&self.state, outlast_storage::Role::Daemon).ok();
        futures::executor::block_on(eventually("the directory is free", open).close());
    }

    /// The database, with every commit in it. No daemon may be running.
    pub(crate) fn database(&self) -> sled::Db {
        self.merge_journal();
        eventually("the store is free", || sled::open(self.state.join("store")).ok())
    }

    /// Leaves the store mostly dead, as pruning many jobs would. No daemon may be running.
    pub(crate) fn bloat_store(&self) {
        let store = self.database();
        for value in [&[1; 3000][..], &[]] {
            (0..1500).for_each(|key| drop(store.insert(format!("z/{key:04}"), value).unwrap()));
        }
        store.flush().unwrap();
    }

    /// Sends a request such as `GET /v1/jobs`, and leaves the response unread.
    pub(crate) fn request(&self, request: &str, body: &str) -> UnixStream {
        Self::request_at(self.json(&["status"])["socket"].as_str().unwrap(), request, body)
    }

    pub(crate) fn request_at(socket: &str, request: &str, body: &str) -> UnixStream {
        let mut stream = UnixStream::connect(socket).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        // HTTP/1.0, so that the response's body is not chunked.
        let request = format!("{request} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    /// The status and JSON that a request is answered with.
    #[track_caller]
    pub(crate) fn http(&self, request: &str, body: &str) -> (u16, Value) {
        let mut response = String::new();
        self.request(request, body).read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), serde_json::from_str(body).expect(&response))
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // A test may have left a wrong config, or jobs with no daemon.
        let _ = fs::remove_file(self.state.join("config.toml"));
        for args in [&["status"][..], &["stop", "--cancel-jobs"]] {
            let _ = self.command(args).output();
        }
    }
}

/// A process that is killed if the test ends first.
pub(crate) struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub(crate) fn new(command: &mut Command) -> Self {
        Self::writing_to(command, None)
    }

    pub(crate) fn writing_to(command: &mut Command, target: Option<Stdio>) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(target.unwrap_or_else(|| stdout.reopen().unwrap().into()));
        Self { child: command.stderr(stderr.reopen().unwrap()).spawn().unwrap(), stdout, stderr }
    }

    pub(crate) fn signal(&self, which: Signal) {
        signal(self.child.id(), which);
    }

    #[track_caller]
    pub(crate) fn await_output(&self, part: &str) {
        until(&format!("it prints {part:?}"), || text(&self.stdout).contains(part));
    }

    #[track_caller]
    pub(crate) fn await_remark(&self, part: &str) {
        until(&format!("it says {part:?}"), || text(&self.stderr).contains(part));
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Ran {
        let code = eventually("it exits", || self.child.try_wait().unwrap()).code();
        Ran { code, stdout: text(&self.stdout), stderr: text(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

/// A command that has exited.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, stdout: &str) -> Self {
        assert_eq!(self.stdout, stdout, "{self:#?}");
        self
    }

    /// Checks that stderr has this in it.
    #[track_caller]
    pub(crate) fn says(self, part: &str) -> Self {
        assert!(self.stderr.contains(part), "{part:?} is not on stderr: {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// Checks the fields that are named, and ignores the others.
macro_rules! assert_fields {
    ($value:expr, $expected:tt) => {{
        let (value, expected) = (&$value, serde_json::json!($expected));
        for (name, field) in expected.as_object().unwrap() {
            assert_eq!(value.get(name), Some(field), "{name} of {value:#}");
        }
    }};
}
pub(crate) use assert_fields;
