//! The hook that waits while Claude Code is idle. It wakes Claude Code by exiting with the notices
//! on stderr.

use std::{
    fs,
    io::{self, Write as _},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use outlast_client::{Client, Error, Home, path_hash};
use outlast_protocol::{
    Job, Notice,
    session::Wanted,
    text::Limit,
    wire::{OutlookState, claude_task},
};

use super::{conversation, hook::Input, host, is_one_shot, is_unattended, text_for_model};
use crate::{
    cli::{
        Exit,
        hook_process::{closing_after, hook_input},
    },
    wake::{Agent, LONG_WAIT, Pairing, deliver},
};

pub(in crate::cli) fn wake(client: &Client) -> Result<Exit> {
    let (host, input): (_, Input) = (host(), hook_input()?);
    let is_one_shot = is_one_shot();
    if is_unattended() && input.hook_event_name == "SessionStart" {
        // `claude -p` is about to send its prompt, and the prompt's hook delivers the notices.
        return Ok(Exit::OK);
    }
    // This waiter must end when Claude Code does. Otherwise it would keep the session's waiter
    // lock, and a resumed conversation could not be woken.
    let client = closing_after(&conversation(client, &input)?, move || {
        host.exits_within(None);
    })?;

    let streak = WakeStreak::pause_if_due(&client);
    match deliver(&client, &Idle { client: &client, is_one_shot, streak: &streak }) {
        Ok(true) => Ok(Exit::REWAKE),
        Ok(false) => Ok(Exit::OK),
        Err(error) if matches!(error.downcast_ref(), Some(Error::Closed)) => Ok(Exit::OK),
        Err(error) => Err(error),
    }
}

struct Idle<'a> {
    client: &'a Client,
    is_one_shot: bool,
    streak: &'a WakeStreak,
}

impl Agent for Idle<'_> {
    const ROOM: Limit = super::ROOM;

    /// `claude -p` does not exit while this hook waits. So in that mode the hook does not wait for
    /// ready servers, which never end, or for Bash calls, which Claude Code tracks itself.
    fn patience(&self) -> Result<Duration> {
        if !self.is_one_shot {
            return Ok(LONG_WAIT);
        }
        let jobs = self.client.jobs()?;
        let is_awaited = |job: &Job| {
            let is_own = job.parent.is_none() && claude_task(&job.call_id).is_none();
            is_own && !job.state.is_final() && !job.ready
        };
        Ok(Duration::from_secs(jobs.iter().any(is_awaited).into()))
    }

    fn wake(&self, notices: &[Notice]) -> Result<()> {
        // `/resume` has switched to another conversation. The notices stay in the inbox until the
        // user comes back to this one.
        let current = Pairing::find(self.client.home(), host());
        if current.is_some_and(|current| current != *self.client.session()) {
            return Err(Error::Closed.into());
        }
        self.streak.add_one();
        Ok(writeln!(io::stderr(), "{}", text_for_model(notices))?)
    }
}

/// Counts wakes that come close together. Claude Code holds back the ninth in a row until the
/// user's next prompt, so the waiter pauses before that.
///
/// Each wake is a separate process, so the count is stored as the length of a file.
struct WakeStreak {
    path: PathBuf,
    length: u64,
    idle_since: Instant,
}

impl WakeStreak {
    const LONGEST: u64 = 6;
    /// The pause after which Claude Code resets its count, plus one second.
    const REST: Duration = Duration::from_secs(13);

    fn pause_if_due(client: &Client) -> Self {
        let name = path_hash(Path::new(client.session().as_str()), 32);
        let path = client.home().directory.join(format!("wakes-{name}"));
        let streak = Self {
            length: path.metadata().map_or(0, |it| it.len()),
            path,
            idle_since: Instant::now(),
        };
        let may_wake = || client.outlook(Wanted::Waking, Duration::ZERO);
        if may_wake().is_ok_and(|it| it.state == OutlookState::Never) {
            // No job is left. Only a tool call can start another, and a tool call resets Claude
            // Code's count.
            let _ = fs::remove_file(&streak.path);
        } else if streak.length >= Self::LONGEST {
            thread::sleep(Self::REST);
        }
        streak
    }

    fn add_one(&self) {
        let before = if self.idle_since.elapsed() < Self::REST { self.length } else { 0 };
        // A failure is ignored, since the wake matters more than the count.
        let _ = Home::private_file().open(&self.path).and_then(|file| file.set_len(before + 1));
    }
}
