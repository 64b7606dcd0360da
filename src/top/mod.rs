//! `outlast top`. The daemon's events and the user's keys change a [`State`], and the view draws it.
//!
//! No request is awaited in the loop itself, so keys work while the daemon is slow or away.

mod daemon;
mod keys;
mod output;
mod state;
#[cfg(test)]
mod tests;
mod view;

use std::{
    io::{self, IsTerminal as _},
    mem,
    pin::pin,
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, Result, ensure};
use crossterm::{
    event::{DisableBracketedPaste, EnableBracketedPaste, EventStream},
    execute,
};
use futures::{StreamExt as _, stream::FuturesUnordered};
use keys::Response;
use outlast_client::{Async, Client, Update};
use ratatui::DefaultTerminal;
use state::{Scope, State};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::cli::{Exit, Output, heavy::Top, output::write, place};

/// The least time between two frames, however fast events come.
const FRAME: Duration = Duration::from_millis(30);
/// The most, so that elapsed times move.
const TICK: Duration = Duration::from_millis(500);
/// The least time between two bells. What happens meanwhile gets one bell, afterwards.
const QUIET: Duration = Duration::from_secs(2);

impl Top {
    pub(crate) async fn run(self, client: &Client<Async>, out: Output) -> Result<Exit> {
        ensure!(!out.json, "top has no JSON form; use `outlast list --json`");
        ensure!(io::stdout().is_terminal(), "top needs a terminal on stdout; use `outlast list`");
        let (project, scope) = match (self.project, self.all_sessions) {
            (true, _) => (Some(place::project_root()?), Scope::Project),
            (_, true) => (place::project_root().ok(), Scope::AllSessions),
            _ => (place::project_root().ok(), Scope::Session),
        };
        let _restore = Restore;
        let mut terminal = ratatui::try_init().context("cannot set up the terminal")?;
        // Otherwise the second line of a paste would be taken for keys.
        execute!(io::stdout(), EnableBracketedPaste)?;
        let state = State::new(client.session().clone(), project, scope);
        watch_jobs(client, &mut terminal, state).await.map(|()| Exit::OK)
    }
}

async fn watch_jobs(
    client: &Client<Async>,
    terminal: &mut DefaultTerminal,
    mut state: State,
) -> Result<()> {
    let (wanted, wants) = watch::channel(None);
    let mut updates = pin!(client.updates(None).into_stream());
    let mut outputs = pin!(output::outputs(client, wants));
    let mut requests = FuturesUnordered::new();
    let mut inputs = EventStream::new();
    let mut told_to_end = pin!(outlast_system::signals::request_to_end()?);
    let mut drawn = Instant::now();
    let mut pause = FRAME;
    let mut quiet_until = drawn;
    loop {
        let mut output_is_stale = false;
        tokio::select! {
            () = sleep_until(drawn + pause) => {
                terminal.draw(|frame| view::draw(frame, &mut state, SystemTime::now().into()))?;
                (drawn, pause) = (Instant::now(), TICK);
                if quiet_until <= drawn && mem::take(&mut state.is_bell_due) {
                    write(b"\x07")?;
                    quiet_until = drawn + QUIET;
                }
                continue;
            }
            Some(update) = updates.next() => match update? {
                Update::Listed(jobs) => {
                    output_is_stale = true;
                    state.relist(jobs);
                }
                Update::Changed(job) => {
                    output_is_stale = state.selected == Some(job.id);
                    state.update(*job);
                }
            },
            Some((of, output)) = outputs.next() => state.show_output(&of, &output),
            Some(outcome) = requests.next() => match outcome {
                Ok(daemon::Done { words, job }) => {
                    state.outcome = Some(Ok(words));
                    job.into_iter().for_each(|job| state.select(job));
                }
                Err(error) => state.outcome = Some(Err(error)),
            },
            Some(input) = inputs.next() => match keys::respond(&mut state, input?) {
                Some(Response::Quit) => return Ok(()),
                Some(Response::Request(request)) => requests.push(daemon::send(client, request)),
                None => {}
            },
            () = &mut told_to_end => return Ok(()),
        }
        if output_is_stale || *wanted.borrow() != state.wanted() {
            wanted.send_replace(state.wanted());
        }
        pause = FRAME;
    }
}

/// Gives the terminal back as it was.
struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        let _ = ratatui::try_restore();
    }
}
