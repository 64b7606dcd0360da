//! The keeper's loop, from the job's start until its last process is gone.

mod clients;
mod ending;
mod hosts;

use std::{
    io,
    time::{Duration, Instant},
};

use outlast_actors::{GRACE, LogWriter};
use outlast_system::{
    KeeperHandles, NotStarted,
    files::Directory,
    job::{self, Tree, Wakeups},
    processes,
    transport::{self, Listener, Watch, poll},
};

use super::{
    display::Display,
    holding::hold,
    input::Stdin,
    output::{Output, Pace},
    peers::Peer,
    spawn::{self, Streams},
};
use crate::shell::{
    attachment::{Size, Stream},
    files::{JobFiles, MainProcess},
    wire::{self, Cause, Exit, Launch, News, StdinMode},
};
use crate::watcher::{self, Watcher};

const STALL: Duration = Duration::from_secs(10);
/// A server or a watcher that succeeds within this time has most likely seen the end of its stdin.
const EARLY: Duration = Duration::from_secs(10);

/// The whole life of a keeper, which holds the job's lock throughout.
///
/// It makes the job's directory its working directory, and uses relative paths. So it finds its
/// files even if the state directory is moved, or has another path in its sandbox, and it never
/// writes to a new directory that has taken the old path.
pub(super) fn serve(
    KeeperHandles { host, lock, directory, attached }: KeeperHandles,
) -> io::Result<()> {
    let (mut host, umask) = (Peer::new(host), processes::keep_private());
    let signals = Wakeups::catch()?;
    let mut launch: Launch = host.receive().ok_or(io::ErrorKind::UnexpectedEof)?;
    let directory = directory.map_or_else(|| Directory::open(&launch.directory), Ok)?;
    directory.enter()?;
    let files = JobFiles(".".into());
    if launch.is_held {
        let Some(releaser) = hold(host, &files, &signals)? else { return Ok(()) };
        host = releaser;
    }
    match RunningJob::start(&mut launch, files.clone(), signals, umask, &directory, attached) {
        Ok(job) => {
            let (output, signals) = job.run(host);
            drop(lock);
            clients::finish_sending(output, &signals);
            Ok(())
        }
        Err(NotStarted { code, why }) => {
            let exit = Exit { code, error: Some(why), ..Exit::new(Cause::NotStarted) };
            let saved = directory.enter().and_then(|()| files.save_exit(&exit, false));
            host.send(&News::Ended(exit));
            saved
        }
    }
}

/// A job that has started, with all that its keeper holds for it.
struct RunningJob {
    files: JobFiles,
    signals: Wakeups,
    listener: Listener,
    client_listener: Option<Listener>,
    peers: Vec<Peer>,
    tree: Tree,
    output: Output,
    /// Only for a job on a terminal.
    display: Option<Box<Display>>,
    stdin: Stdin,
    watcher: Watcher,
    kill_leftovers: bool,
    /// Set for a job that is meant to keep running and has an empty stdin. An exit before this time
    /// counts as early.
    early_until: Option<Instant>,
    /// The time between TERM and KILL.
    grace: Duration,
    timeout: Option<Instant>,
    idle_timeout: Option<Duration>,
    last_output: Instant,
    /// Whether its output waits for an attached client to catch up.
    awaits_reader: bool,
    stall: Option<Instant>,
    /// When the hosts were last told of output.
    told_at: Option<Instant>,
    /// When the first output came that they have not been told of.
    untold_since: Option<Instant>,
    /// What decided the job's ending, and when. The first cause wins.
    decided: Option<(Cause, Instant)>,
    /// When the processes were sent TERM.
    stopping: Option<Instant>,
    /// When to look at the processes again without a signal.
    next_look: Option<Instant>,
    exit: Option<Exit>,
    is_saved: bool,
}

impl RunningJob {
    fn start(
        launch: &mut Launch,
        files: JobFiles,
        signals: Wakeups,
        umask: u32,
        directory: &Directory,
        attached: Vec<transport::Stream>,
    ) -> Result<Self, NotStarted> {
        let process = &mut launch.process;
        let refuse = |why| NotStarted { code: None, why };
        if launch.version > wire::HELD_VERSION {
            return Err(refuse("the keeper program is older than its host".into()));
        }
        let ready = watcher::compile(process.ready_pattern.as_deref()).map_err(refuse)?;
        let watch = watcher::compile(process.watch.as_deref()).map_err(refuse)?;
        // The host could not check the port if the job had to wait, or replaces a job that had the
        // port.
        watcher::check_is_closed(process.ready_port).map_err(refuse)?;
        let listener =
            files.listen().and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
        let listener = listener.map_err(NotStarted::while_trying("open its control socket"))?;
        let log_path = files.0.join(launch.log.file_name().unwrap_or_default());
        let log = LogWriter::open(&log_path, process.max_log)
            .map_err(NotStarted::while_trying("create its log"))?;

        let mut streams = Streams {
            stdin: process.stdin,
            is_stderr_apart: false,
            size: Size::DEFAULT,
            is_attended: false,
        };
        let attached = clients::greet(attached, &mut streams);

        let job =
            job::start(spawn::program(launch.job, process, &streams, umask), directory, &signals)?;
        // If this fails, as on a full disk, the job still runs, but no client can attach later.
        // Clients look for this socket once the main process is on record.
        let client_listener = files.listen_for_clients().ok();
        let main = MainProcess {
            keeper: std::process::id(),
            pid: job.tree.main(),
            started: job.tree.main_started(),
            boot: processes::boot_id(),
            namespace: processes::pid_namespace(),
            directory: files.identity(),
        };
        // The record only helps to clean up after a killed keeper, so the job runs even if this
        // fails.
        let _ = files.save_main_process(&main);
        let now = Instant::now();
        let display = || Box::new(Display::new(streams.size, &log_path, process.max_log, now));
        let should_stay = ready.is_some() || watch.is_some() || process.ready_port.is_some();
        let mut sources = vec![(Stream::Stdout, job.stdout)];
        sources.extend(job.stderr.map(|pipe| (Stream::Stderr, pipe)));
        let mut running = Self {
            display: streams.has_terminal().then(display),
            early_until: (should_stay && process.stdin == StdinMode::Empty).then(|| now + EARLY),
            files,
            signals,
            listener,
            client_listener,
            peers: Vec::new(),
            tree: job.tree,
            output: Output::new(
                sources,
                (log, log_path.clone(), process.max_log),
                streams.has_terminal(),
            ),
            stdin: Stdin::new(job.stdin, job.terminal),
            watcher: Watcher::new(ready, process.ready_port, watch, now),
            kill_leftovers: process.kill_leftovers,
            grace: process.grace.unwrap_or(GRACE),
            timeout: launch.timeout.and_then(|timeout| now.checked_add(timeout)),
            idle_timeout: launch.idle_timeout,
            last_output: now,
            awaits_reader: false,
            stall: None,
            told_at: None,
            untold_since: None,
            decided: None,
            stopping: None,
            next_look: None,
            exit: None,
            is_saved: false,
        };
        attached.into_iter().for_each(|(client, orders)| running.admit(client, orders));
        Ok(running)
    }

    /// Runs until the job's last process is gone, and returns what [`clients::finish_sending`] needs.
    fn run(mut self, host: Peer) -> (Output, Wakeups) {
        self.welcome(host);
        let mut has_new_connection = false;
        loop {
            let now = Instant::now();
            // An exit that has already happened comes before any stop, so look for it first.
            let was_signalled = self.signals.any_came();
            if was_signalled {
                self.tree.reap();
            }
            if self.tree.status().is_some() {
                self.decided.get_or_insert((Cause::Exited, now));
            }
            self.pump(Pace::OfClients, now);
            if has_new_connection {
                self.accept();
                self.accept_clients();
            }
            self.serve_clients(now);
            self.serve_peers(now);
            self.keep_time(now);
            let should_look = was_signalled || self.next_look.is_some_and(|due| due <= now);
            let is_done = should_look && self.look_at_processes(now);
            self.tell_peers(now);
            if is_done {
                return (self.output, self.signals);
            }
            has_new_connection = self.wait();
        }
    }

    fn pump(&mut self, pace: Pace, now: Instant) -> usize {
        let is_attended = self.output.clients.iter().any(|client| client.attends);
        let bytes = self.output.pump(pace);
        if !bytes.is_empty() {
            if let Some(display) = &mut self.display {
                let lines = display.read(bytes, !is_attended, now);
                lines.iter().for_each(|line| self.watcher.read_line(line, now));
                display
                    .screen
                    .unfinished_frame()
                    .iter()
                    .for_each(|it| self.watcher.check_ready(it));
            } else {
                self.watcher.read(bytes, now);
            }
            self.last_output = now;
            self.stall = self.stdin.is_open().then(|| now + STALL);
            self.untold_since.get_or_insert(now);
        }
        bytes.len()
    }

    /// The deadlines that stop the job. They run only until its ending is decided.
    fn limits(&self) -> impl Iterator<Item = (Instant, Cause)> + use<> {
        let idle = self
            .idle_timeout
            .filter(|_| !self.awaits_reader)
            .and_then(|idle| self.last_output.checked_add(idle));
        let limits =
            [self.timeout.map(|at| (at, Cause::Timeout)), idle.map(|at| (at, Cause::IdleTimeout))];
        limits.into_iter().flatten().take(if self.decided.is_none() { 2 } else { 0 })
    }

    fn keep_time(&mut self, now: Instant) {
        if self.signals.should_terminate() {
            self.stop(Cause::KeeperSignalled, now);
        }
        if let Some((_, cause)) = self.limits().find(|&(at, _)| at <= now) {
            self.stop(cause, now);
        }
        if self.stall.take_if(|at| *at <= now).is_some()
            && self.decided.is_none()
            && let Some(prompt) =
                self.display.as_ref().map_or_else(|| self.output.prompt(), |it| it.prompt())
        {
            self.watcher.stalled(prompt);
        }
        self.watcher.tick(now);
        self.tree.track(now);
        self.display.iter_mut().for_each(|display| display.tick(&mut self.stdin, now));
    }

    /// Sleeps until there is something to do. Gives whether a host or a client is at its socket.
    fn wait(&self) -> bool {
        let mut watched = vec![
            Watch::new(self.signals.bell(), true, false),
            Watch::new(&self.listener, true, false),
        ];
        watched.extend(self.client_listener.iter().map(|it| Watch::new(it, true, false)));
        let listeners = 1..watched.len();
        watched.extend(self.output.watched().filter(|_| !self.awaits_reader));
        watched.extend(self.watched_clients());
        watched.extend(self.stdin.waiting().map(|sink| Watch::new(sink, false, true)));
        watched.extend(self.peers.iter().map(|it| Watch::new(it.stream(), true, it.is_behind())));
        let display = self.display.as_ref().and_then(|display| display.next_deadline());
        let deadlines = [
            display,
            self.next_look,
            self.stall,
            self.tree.next_look(),
            self.news_due(),
            self.watcher.next_deadline(),
        ];
        let next = deadlines.into_iter().flatten().chain(self.limits().map(|(at, _)| at)).min();
        let timeout = next.map(|at| at.saturating_duration_since(Instant::now()));
        // After an error or a signal too, the loop checks everything again.
        let _ = poll(&mut watched, timeout);
        watched[listeners].iter().any(Watch::is_ready)
    }
}
