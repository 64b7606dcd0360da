//! A home and a state directory for one test, and the ways to run programs there.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File, TryLockError},
    io::{BufRead as _, BufReader, Read, Write as _},
    path::{self, Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use outlast_platform_tests::kill;
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

/// How long something that must happen may take before it counts as a hang.
const HANG: Duration = Duration::from_secs(60);
/// The variables that a test's programs get from outside.
const INHERITED: [&str; 8] =
    ["PATH", "PATHEXT", "SystemRoot", "ComSpec", "ProgramFiles", "TEMP", "TMP", "OUTLAST_PORTABLE"];

/// The program in `src/job.rs`. Under Wine, the path that Cargo gave has no drive yet.
pub(crate) fn test_job() -> String {
    path::absolute(env!("CARGO_BIN_EXE_test-job")).unwrap().to_str().unwrap().into()
}

pub(crate) fn outlast() -> PathBuf {
    let built =
        Path::new(&test_job()).with_file_name(format!("outlast{}", env::consts::EXE_SUFFIX));
    let program = path::absolute(env::var_os("OUTLAST_BIN").map_or(built, Into::into)).unwrap();
    assert!(program.is_file(), "build {} first, or set OUTLAST_BIN", program.display());
    program
}

#[track_caller]
pub(crate) fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < HANG, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Checks the fields that `expected` has, and no others.
#[track_caller]
pub(crate) fn assert_fields(found: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&found[name], value, "`{name}` of {found:#}");
    }
}

pub(crate) struct World {
    home: TempDir,
    pub(crate) state: PathBuf,
    /// Whether `OUTLAST_DIR` is set.
    names_state: bool,
}

impl World {
    pub(crate) fn new() -> Self {
        Self::with_state("state")
    }

    pub(crate) fn with_state(path: &str) -> Self {
        let home = TempDir::with_prefix("outlast-").unwrap();
        Self { state: home.path().join(path), home, names_state: true }
    }

    /// One whose programs must find the state directory by themselves.
    pub(crate) fn with_default_state() -> Self {
        let mut world = Self::with_state(outlast_platform_tests::STATE);
        world.names_state = false;
        world
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub(crate) fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.home).env_clear().stdin(Stdio::null());
        command.envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.envs(["HOME", "USERPROFILE"].map(|name| (name, self.home.path())));
        command.env("LOCALAPPDATA", self.path("AppData").join("Local"));
        command.env("OUTLAST_SESSION", "ses_1");
        command.envs(self.names_state.then_some(("OUTLAST_DIR", &self.state)));
        command
    }

    /// `outlast` with these words, which spaces divide. The word `JOB` stands for [`test_job`].
    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = self.program(outlast());
        command.args(words.split(' ').map(|it| if it == "JOB" { test_job() } else { it.into() }));
        command
    }

    #[track_caller]
    pub(crate) fn run(&self, words: &str) -> Ran {
        finish(&mut self.command(words))
    }

    #[track_caller]
    pub(crate) fn json(&self, words: &str) -> Value {
        self.run(&format!("--json {words}")).exits(0).json()
    }

    /// Gives the new job's id.
    #[track_caller]
    pub(crate) fn start(&self, words: &str) -> String {
        self.run(&format!("start {words}")).exits(0).stdout.trim().into()
    }

    #[track_caller]
    pub(crate) fn show(&self, job: &str) -> Value {
        self.json(&format!("show {job}"))
    }

    /// Waits for a job's ending, and leaves its notice in the inbox.
    #[track_caller]
    pub(crate) fn ended(&self, job: &str) -> Value {
        self.run(&format!("--json wait --peek {job}")).json()
    }

    #[track_caller]
    pub(crate) fn inbox(&self) -> Vec<Value> {
        serde_json::from_value(self.json("inbox")).unwrap()
    }

    #[track_caller]
    pub(crate) fn only_notice(&self) -> Value {
        let mut inbox = self.inbox();
        assert_eq!(inbox.len(), 1, "{inbox:#?}");
        inbox.remove(0)
    }

    pub(crate) fn configure(&self, config: &str) {
        // The daemon makes the directory, with the rights that it wants.
        self.run("status").exits(0);
        fs::write(self.state.join("config.toml"), config).unwrap();
        self.run("reload").exits(0);
    }

    /// Lets a job past its step `await NAME`.
    pub(crate) fn open(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }

    #[track_caller]
    pub(crate) fn await_file(&self, name: &str) {
        until(&format!("`{name}` exists"), || self.path(name).exists());
    }

    /// How often the step `mark NAME` was taken.
    pub(crate) fn marks(&self, name: &str) -> usize {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().count()
    }

    /// Whether the process that takes the step `live NAME` has yet to end.
    #[track_caller]
    pub(crate) fn is_alive(&self, name: &str) -> bool {
        self.await_file(name);
        match File::open(self.path(&format!("{name}.lock"))).unwrap().try_lock_shared() {
            Ok(()) => false,
            Err(TryLockError::WouldBlock) => true,
            Err(error) => panic!("cannot try the lock of `{name}`: {error}"),
        }
    }

    /// Kills the parent of that process.
    pub(crate) fn kill_parent_of(&self, name: &str) {
        self.await_file(name);
        finish(&mut kill(fs::read_to_string(self.path(name)).unwrap().parse().unwrap())).exits(0);
    }

    pub(crate) fn has_daemon(&self) -> bool {
        finish(self.command("list").env("OUTLAST_NO_AUTOSTART", "1")).code == Some(0)
    }

    /// Gives the id that it had.
    pub(crate) fn kill_daemon(&self) -> u64 {
        let pid = self.json("status")["pid"].as_u64().unwrap();
        finish(&mut kill(pid)).exits(0);
        pid
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.open("never");
        if thread::panicking() {
            let log = fs::read_to_string(self.state.join("daemon.log"));
            eprintln!("daemon.log: {}", log.unwrap_or_else(|error| error.to_string()));
            // A second panic would abort the other tests.
            let mut stop = self.command("stop --cancel-jobs");
            let _ = thread::spawn(move || finish(&mut stop)).join();
        } else {
            self.run("stop --cancel-jobs").exits(0);
        }
    }
}

/// A process that is killed if its test ends first.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    #[track_caller]
    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        until("the program exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs a command with its output in files, which nothing that it leaves running can hold up.
#[track_caller]
pub(crate) fn finish(command: &mut Command) -> Ran {
    let files = [(); 2].map(|()| NamedTempFile::new().unwrap());
    command.stdout(files[0].reopen().unwrap()).stderr(files[1].reopen().unwrap());
    let code = Running(command.spawn().unwrap()).exit_code();
    let [stdout, stderr] = files.map(|file| fs::read_to_string(file).unwrap());
    Ran { code, stdout, stderr }
}

/// All that comes from a pipe, once everyone has closed its other end.
#[track_caller]
pub(crate) fn drain(mut pipe: impl Read + Send + 'static) -> String {
    let (done, all) = mpsc::channel();
    thread::spawn(move || done.send(std::io::read_to_string(&mut pipe).unwrap()));
    all.recv_timeout(HANG).expect("the pipe is still open")
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, all: &str) -> Self {
        assert_eq!(self.stdout, all, "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn mentions(self, part: &str) -> Self {
        assert!(self.stdout.contains(part), "no {part:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn complains(self, part: &str) -> Self {
        assert!(self.stderr.contains(part), "no {part:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}

/// A program that reads requests and writes replies, as one JSON object a line.
pub(crate) struct Peer {
    process: Running,
    lines: mpsc::Receiver<String>,
}

impl Peer {
    pub(crate) fn new(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        // Python refuses to start under Wine with a stderr that comes from Linux.
        let errors = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        thread::spawn(move || errors.for_each(|line| eprintln!("{line}")));
        let (stdout, (sender, lines)) = (child.stdout.take().unwrap(), mpsc::channel());
        let mut output = BufReader::new(stdout).lines().map_while(Result::ok);
        thread::spawn(move || output.try_for_each(|line| sender.send(line)));
        Self { process: Running(child), lines }
    }

    pub(crate) fn send(&mut self, message: Value) {
        let stdin = self.process.0.stdin.as_mut().unwrap();
        stdin.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    /// Sends a request, and gives the reply that has its `id`.
    #[track_caller]
    pub(crate) fn ask(&mut self, request: Value) -> Value {
        self.send(request.clone());
        loop {
            let line = self.lines.recv_timeout(HANG);
            let reply: Value = serde_json::from_str(&line.expect("a reply")).unwrap();
            if reply["id"] == request["id"] {
                return reply;
            }
        }
    }

    /// Closes its input, and expects a clean exit.
    #[track_caller]
    pub(crate) fn hang_up(mut self) {
        self.process.0.stdin.take();
        assert_eq!(self.process.exit_code(), Some(0));
    }
}
