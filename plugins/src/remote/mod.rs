//! Shell jobs on other machines: over SSH, and through Slurm.
//!
//! Outlast need not be installed there. A small sh wrapper ensures that the job runs only once,
//! caps its log, runs its clocks and records its ending. The host mirrors the log and reads that
//! record, over one connection of the system's `ssh`. If a machine cannot be reached, its jobs go
//! on.
//!
//! Give the same [`Remotes`] to `Builder::recoverer` and to [`Shell::remotes`](crate::shell::Shell::remotes).
//! The `shell` tool's `on` then names one of them.

mod check;
mod engine;
mod fetch;
mod follow;
mod launch;
mod link;
mod mirror;
mod poll;
mod script;
mod settings;
mod shell;
mod snapshot;
mod ssh;
mod survey;
mod sync;

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::Path,
    sync::{Arc, Weak},
};

pub use check::CheckStep;
use follow::Follower;
pub(crate) use launch::{Command, Launch, Request};
use launch::{Step, Ticket};
use outlast_actors::{BoxError, Durable, Ending, Job, Recoverer, Recovery, Spec, Work};
use parking_lot::Mutex;
use poll::Site;
use script::Script;
use serde::{Deserialize, Serialize};
use settings::Place;
pub use settings::Remote;

use crate::endings::CUT_SHORT;

/// The kind of a remote job's marker.
const KIND: &str = "remote";
/// Holds a job's [`Address`], for when it has ended and has no marker.
const ADDRESS_FILE: &str = "remote.json";

/// The remotes that jobs may run on, and the recoverer of those jobs. Its clones share everything.
#[derive(Clone, Default)]
pub struct Remotes(Arc<Shared>);

#[derive(Default)]
struct Shared {
    named: Mutex<BTreeMap<String, Remote>>,
    sites: Mutex<HashMap<Place, Weak<Site>>>,
}

/// The remote that a job was launched on, as it was set up then.
#[derive(Clone, Serialize, Deserialize)]
struct Address {
    name: String,
    #[serde(with = "settings::StoredRemote")]
    remote: Remote,
}

impl Remotes {
    /// These remotes, by name.
    pub fn new(remotes: impl IntoIterator<Item = (impl Into<String>, Remote)>) -> Self {
        let all = Self::default();
        all.set(remotes);
        all
    }

    /// Replaces the remotes. A job that is under way is still followed, even if its remote is gone.
    pub fn set(&self, remotes: impl IntoIterator<Item = (impl Into<String>, Remote)>) {
        *self.0.named.lock() = remotes.into_iter().map(|(name, it)| (name.into(), it)).collect();
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.named.lock().keys().cloned().collect()
    }

    fn find(&self, name: &str) -> Result<Remote, String> {
        let found = self.0.named.lock().get(name).cloned();
        found.ok_or_else(|| {
            let known = match &self.names()[..] {
                [] => "none is set up".into(),
                names => format!("there are: {}", names.join(", ")),
            };
            format!(
                "there is no remote {name:?}; {known}. A person can add [remote.NAME] to the config, \
                 and run `outlast reload`"
            )
        })
    }

    /// The place of a job that was launched earlier. If the remote still has the same destination,
    /// its current `ssh_args` are used, so that the user can correct them while the job runs.
    fn current(&self, Address { name, remote }: &Address) -> Place {
        let now = self.find(name).ok().map(|it| it.place).filter(|it| it.ssh == remote.place.ssh);
        let mut place = remote.place.clone();
        place.ssh_args = now.map_or(place.ssh_args, |now| now.ssh_args);
        place
    }

    fn site(&self, place: &Place) -> Arc<Site> {
        let mut sites = self.0.sites.lock();
        sites.get(place).and_then(Weak::upgrade).unwrap_or_else(|| {
            let site = Site::start(place.clone());
            sites.insert(place.clone(), Arc::downgrade(&site));
            site
        })
    }

    /// Runs a request about a finished job, and blocks until it has the output. The output is empty
    /// if the job never reached its remote, or if the remote is out of reach and no longer in the
    /// config.
    fn ask_about(&self, job: &Job, directory: &Path, request: &str) -> Result<String, BoxError> {
        let address: Address = match fs::read(directory.join(ADDRESS_FILE)) {
            Err(missing) if missing.kind() == io::ErrorKind::NotFound => return Ok(String::new()),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        let link = &self.site(&self.current(&address)).link;
        let answer = link.ask_slowly(Script::new(format!("{request} {}", job.id)));
        match tokio::runtime::Handle::current().block_on(answer) {
            Err(_) if self.find(&address.name).is_err() => Ok(String::new()),
            answer => Ok(answer?.text()?),
        }
    }
}

impl Recoverer for Remotes {
    fn kind(&self) -> &str {
        KIND
    }

    fn recover(&self, _: &Job, durable: &Durable, _: &Path) -> Result<Recovery, BoxError> {
        if durable.version() > launch::VERSION {
            return Err("it was started by a later version of Outlast".into());
        }
        let mut ticket: Ticket = serde_json::from_slice(durable.payload())?;
        if ticket.step == Step::Staging {
            return Ok(Recovery::Ended(Ending::never_started(CUT_SHORT)));
        }
        ticket.address.remote.place = self.current(&ticket.address);
        let remotes = self.clone();
        Ok(Recovery::Resume(Work::new(Ticket::spec(Spec::new(KIND)), async move |cx| {
            let (step, follower) = (ticket.step, Follower::new(cx, remotes, ticket));
            Ok(match step {
                Step::Staged => follower.submit_and_follow().await,
                _ => follower.follow().await,
            })
        })))
    }

    fn has_leftovers(&self, job: &Job, directory: &Path) -> bool {
        !self.ask_about(job, directory, "wrapper leftovers").is_ok_and(|found| found.is_empty())
    }

    fn stop_leftovers(&self, job: &Job, directory: &Path) -> Result<bool, BoxError> {
        Ok(!self.ask_about(job, directory, "wrapper stop_leftovers")?.is_empty())
    }

    fn discard(&self, job: &Job, directory: &Path) -> Result<(), BoxError> {
        self.ask_about(job, directory, "discard").map(drop)
    }
}

impl std::fmt::Debug for Remotes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Remotes").field(&self.names()).finish()
    }
}
