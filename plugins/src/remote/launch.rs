//! Takes a remote job from a checked command to its submission.
//!
//! The job's files are staged first, which runs nothing. Next the marker records that the job is
//! being submitted, and only then is it submitted. A later host never submits a job whose marker
//! says that.

use std::{ffi::OsString, fs, path::PathBuf, time::Duration};

use outlast_actors::{BoxError, Caller, Context, Durable, Ending, Spec};
use serde::{Deserialize, Serialize};

use super::{
    ADDRESS_FILE, Address, KIND, Remotes, fetch, follow::Follower, script::Script, sync::Tree,
};
use crate::endings::never_ran;

pub(super) const VERSION: u32 = 1;
/// If a launch takes longer than this, the caller gets the job anyway, so that it can be seen and
/// cancelled. It is longer than ssh and sbatch take to fail.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(12);

/// A command for another machine.
pub(crate) struct Request {
    pub(crate) remote: String,
    pub(crate) command: Command,
    pub(crate) workdir: Option<PathBuf>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) fetch: Vec<String>,
    pub(crate) max_log: u64,
    pub(crate) grace: Duration,
    pub(crate) ready_pattern: Option<String>,
    pub(crate) watch: Option<String>,
    pub(crate) kill_leftovers: bool,
}

pub(crate) enum Command {
    /// For bash, or sh where there is none.
    Script(OsString),
    Program(Vec<OsString>),
}

/// What a remote job's marker holds. It has all that is needed to follow the job, so the job does not
/// depend on the config. Fields are only ever added, with a default.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ticket {
    pub(super) address: Address,
    pub(super) step: Step,
    pub(super) fetch: Vec<String>,
    pub(super) max_log: u64,
    pub(super) grace: Duration,
    pub(super) ready_pattern: Option<String>,
    pub(super) watch: Option<String>,
}

/// How far a launch may have got.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Staging,
    /// Its files are there, and it waits for a queue or for other jobs.
    Staged,
    Submitting,
}

impl Ticket {
    pub(super) fn durable(&self) -> Result<Durable, serde_json::Error> {
        Ok(Durable::new(KIND, VERSION, serde_json::to_vec(self)?))
    }

    /// Adds to `spec` what the runtime must know of work on another machine.
    pub(super) fn spec(spec: Spec) -> Spec {
        let spec = spec.runs_own_clocks().writes_own_log().decides_ending().confirms_start();
        spec.stop_deadline(Duration::ZERO)
    }
}

/// A request that has been checked.
pub(crate) struct Launch {
    remotes: Remotes,
    ticket: Ticket,
    request: Request,
    tree: Option<Tree>,
    agent: Option<OsString>,
}

impl Launch {
    pub(crate) fn new(
        remotes: &Remotes,
        request: Request,
        caller: &Caller,
    ) -> Result<Self, String> {
        let remote = remotes.find(&request.remote)?;
        remote.validate()?;
        let is_name = |name: &[u8]| {
            !name[0].is_ascii_digit()
                && name.iter().all(|&it| it == b'_' || it.is_ascii_alphanumeric())
        };
        if let Some((name, _)) =
            request.env.iter().find(|(name, _)| !is_name(name.as_encoded_bytes()))
        {
            return Err(format!("a remote shell cannot set {name:?}: use letters, digits and _"));
        }
        let here = caller.cwd.clone().unwrap_or_else(|| ".".into());
        let here = request.workdir.iter().fold(here, |base, path| base.join(path));
        let tree = remote.sync_git.then(|| Tree::around(&here)).transpose()?;
        let ticket = Ticket {
            address: Address { name: request.remote.clone(), remote },
            step: Step::Staging,
            fetch: request.fetch.iter().map(|path| fetch::check(path)).collect::<Result<_, _>>()?,
            max_log: request.max_log,
            grace: request.grace,
            ready_pattern: request.ready_pattern.clone(),
            watch: request.watch.clone(),
        };
        let mut variables = caller.env.iter().flatten().cloned();
        let agent = variables.find(|(name, _)| OsString::from(name.clone()) == "SSH_AUTH_SOCK");
        let agent = agent.map(|(_, socket)| socket.into());
        Ok(Self { remotes: remotes.clone(), ticket, request, tree, agent })
    }

    pub(crate) fn describe(&self, spec: Spec) -> Result<Spec, String> {
        let durable = self.ticket.durable().map_err(|cause| cause.to_string())?;
        Ok(Ticket::spec(spec).remote(&self.request.remote).durable(durable))
    }

    /// The directory here whose copy the job runs in, if it has a copy.
    pub(crate) fn copied_directory(&self) -> Option<PathBuf> {
        self.tree.as_ref().map(Tree::directory)
    }

    pub(crate) async fn run(self, cx: Context) -> Result<Ending, BoxError> {
        let answer_anyway = async {
            tokio::time::sleep(LAUNCH_PATIENCE).await;
            cx.started();
            std::future::pending().await
        };
        Ok(
            tokio::select! { ending = self.carry_out(&cx) => ending, never = answer_anyway => never },
        )
    }

    async fn carry_out(&self, cx: &Context) -> Ending {
        let follower = Follower::new(cx.clone(), self.remotes.clone(), self.ticket.clone());
        if self.agent.is_some() {
            follower.site.link.agent.lock().clone_from(&self.agent);
        }
        let ending = tokio::select! {
            staged = self.stage(cx, &follower) => match staged {
                Ok(()) => return follower.submit_and_follow().await,
                Err(why) => Ending::failed(why),
            },
            cause = cx.stop_requested() => Ending::stopped(cause),
        };
        never_ran(ending)
    }

    async fn stage(&self, cx: &Context, follower: &Follower) -> Result<(), String> {
        let (link, name) = (&follower.site.link, &self.request.remote);
        let (file, address) = (cx.directory().join(ADDRESS_FILE), &self.ticket.address);
        let noted =
            serde_json::to_vec(address).map_err(Into::into).and_then(|it| fs::write(&file, it));
        noted.map_err(|cause| format!("cannot write {}: {cause}", file.display()))?;
        let files =
            [include_bytes!("far/wrapper.sh"), &self.settings(cx).0[..], &self.command(cx).0];
        let answer = link.ask(Script::new(format!("stage {}", cx.id())).arguments(files)).await;
        let answer = answer.map_err(|why| format!("cannot reach {name}: {why}"))?;
        answer.text().map_err(|why| format!("cannot write the job's files on {name}: {why}"))?;
        let Some(tree) = &self.tree else { return Ok(()) };
        cx.progress(format!("sending the working tree to {name}"));
        let sent = tree.send(link, cx.id()).await;
        cx.progress("");
        sent.map_err(|why| format!("cannot send the working tree to {name}: {why}"))
    }

    /// The file `settings`, which the wrapper reads.
    fn settings(&self, cx: &Context) -> Script {
        let hundredths = |period: Option<Duration>| {
            period.unwrap_or_default().as_millis().div_ceil(10).min(1 << 40)
        };
        let Request { max_log, grace, workdir, kill_leftovers, .. } = &self.request;
        // A scheduler takes the machine back when the job ends.
        let is_scheduled = self.ticket.address.remote.place.engine().scheduler().is_some();
        let script = Script::new(format!(
            "job={} cap={} timeout={} idle_timeout={} grace={} kill_leftovers={}\nworkdir=",
            cx.id(),
            max_log.min(&(1 << 60)),
            hundredths(cx.clocks().timeout),
            hundredths(cx.clocks().idle_timeout),
            hundredths(Some(*grace)),
            u8::from(*kill_leftovers || is_scheduled),
        ));
        match (&self.tree, workdir) {
            (Some(tree), _) => {
                script.code("$PWD/tree/").text(tree.inner.as_os_str().as_encoded_bytes())
            }
            (None, Some(path)) => script.path(path.as_os_str().as_encoded_bytes()),
            (None, None) => script.path("~"),
        }
    }

    /// The file `command`, which the wrapper's child runs to become the job.
    fn command(&self, cx: &Context) -> Script {
        let mut script = Script::new(match &self.request.command {
            Command::Script(_) => "set -- \"$(command -v bash || command -v sh)\" -c\nexport",
            // A new sh runs the program, so that an error such as "not found" starts with `sh:`.
            // If the wrapper ran it, the error would name `wrapper.sh`.
            Command::Program(_) => "set -- \"$(command -v sh)\" -c 'exec \"$@\"' sh\nexport",
        });
        for (name, value) in &self.request.env {
            script =
                script.argument([name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat());
        }
        let words = match &self.request.command {
            Command::Script(text) => std::slice::from_ref(text),
            Command::Program(words) => words,
        };
        let script = script.code(format!(" OUTLAST_JOB={}\nexec \"$@\"", cx.id()));
        script.arguments(words.iter().map(|word| word.as_encoded_bytes()))
    }
}
