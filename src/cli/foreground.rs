//! Running a call in the foreground, as `run` and `call` do: making it, and telling its ending.

use std::{
    io::{self, IsTerminal as _, Write as _},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use outlast_client::{Client, Held};
use outlast_plugins::shell::attachment::Order;
use outlast_protocol::{
    Report,
    wire::{CallRequest, Settled},
};
use outlast_system::{console, signals::postpone};

use super::{
    Exit, Output,
    foreground_call::ForegroundCall,
    helpers::{Helpers, Plan},
    keyboard::Typing,
    link::Link,
    output::{ended_as_usual, remark, standing},
    printing::Reader,
    race::Race,
    signals,
    terminal::{self, Terminal},
};

/// How long a call that takes no input goes without helpers. If it ends sooner, they would have
/// cost it a twentieth of its time. A debug build is about ten times as slow.
const QUICK: Duration = Duration::from_millis(if cfg!(debug_assertions) { 50 } else { 5 });

/// What the user sees of a call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Showing {
    /// Its output, as it comes.
    Output,
    /// Its stdout and its stderr, as if it stood in this process's place in a pipeline.
    Pipeline,
    /// Its progress, and then its result.
    Result,
}

/// Launches the call, and ends the verb when the call ends or moves to the background.
pub(super) fn run(
    client: &Client,
    request: CallRequest,
    typing: Typing,
    showing: Showing,
    out: Output,
) -> Result<Exit> {
    let race = Race::new();
    // A signal that arrives during the launch must still reach the new job. So it waits for the
    // helpers, or they start first.
    let postponed = postpone(&signals::CAUGHT);
    let taken = Terminal::take(typing);
    let reader = match (showing, &taken) {
        _ if out.json => None,
        (Showing::Result, _) => None,
        (Showing::Pipeline, _) => Some(Reader::Pipeline),
        (_, Some(taken)) if typing == Typing::Keys => Some(Reader::Terminal(taken.0.clone())),
        _ => Some(Reader::Plain),
    };
    let call = ForegroundCall::new(client, &race, &request, link(showing, reader.as_ref()));
    let feeds = taken.is_none() && should_feed(typing, showing);
    let needs_help = feeds || taken.is_some() || postponed.is_none();
    let plan = Plan { race, postponed, taken, reader, feeds, typing, showing, out };
    let helpers = Arc::new(Helpers::new(&call, plan));
    if needs_help {
        helpers.start()?;
    }
    let late = helpers.clone();
    let client = client.with_alarm(Instant::now() + QUICK, move || late.start_late());
    let held = call.launch_by(&client, request).and_then(|launch| Ok(launch.settle()?));
    helpers.finish(held, |held, was_feeding| conclude(&call, held, was_feeding, showing, out))
}

/// A link to the job's keeper, with the orders that this way of showing the job needs.
fn link(showing: Showing, reader: Option<&Reader>) -> Link {
    let mut orders = match (showing, reader) {
        (Showing::Result, _) => return Link::default(),
        (Showing::Pipeline, _) => vec![Order::KeepStderrApart, Order::EofOnLeaving],
        (_, Some(Reader::Terminal(_))) => Vec::from_iter(terminal::size().map(Order::Resize)),
        _ => Vec::new(),
    };
    if matches!(reader, Some(Reader::Terminal(_))) && io::stdout().is_terminal() {
        orders.push(Order::Attend);
    }
    orders.extend(reader.map(|_| Order::Follow));
    Link::offer(orders)
}

/// Whether stdin is to be passed on to the job, given that it is no terminal which has been taken.
fn should_feed(typing: Typing, showing: Showing) -> bool {
    let is_wanted = match showing {
        Showing::Result => return false,
        Showing::Pipeline => !io::stdin().is_terminal(),
        // `/dev/null` does not count as redirected. Its immediate EOF would close an input that is
        // meant for `outlast send`.
        Showing::Output => typing == Typing::Lines && console::is_stdin_redirected(),
    };
    if !is_wanted && console::has_input() {
        remark("stdin is not read: --pipe passes it to the job, and `</dev/null` silences this");
    }
    is_wanted
}

/// Prints how the call ended, or that it was detached, and then acknowledges its notice.
fn conclude(
    call: &ForegroundCall,
    held: Held<Settled>,
    was_feeding: bool,
    showing: Showing,
    out: Output,
) -> Result<Exit> {
    let (job, streams) = (call.job().id, showing != Showing::Result && !out.json);
    out.print(&held.value, |settled| match (settled, showing) {
        (Settled::Finished(report), Showing::Result) => describe(report),
        _ => String::new(),
    })?;
    let exit = match &held.value {
        Settled::Finished(report) => {
            // SIGPIPE is how a command in a pipeline normally ends when its reader quits, so it
            // gets no remark.
            let is_cut_off = showing == Showing::Pipeline
                && report.job.signal == Some(outlast_system::signals::BROKEN_PIPE);
            if streams && !ended_as_usual(&report.job) && !is_cut_off {
                remark(standing(&report.job));
            }
            advice(report).filter(|_| streams).into_iter().for_each(remark);
            Exit::of(&report.job).or(if call.has_gap() { Exit::ERROR } else { Exit::OK })
        }
        Settled::Detached(_) => {
            // The job, or the echo of the key, has most likely left a line unfinished.
            if io::stderr().is_terminal() {
                let _ = writeln!(io::stderr());
            }
            remark(format_args!(
                "{job} is in the background; `outlast wait {job}` gives its result"
            ));
            if call.is_on_terminal() {
                remark(format_args!("`outlast attach {job}` joins it again"));
            }
            if showing == Showing::Pipeline && was_feeding {
                remark("its input ends here, and the rest of the pipe is not passed on");
            }
            Exit::GOES_ON
        }
    };
    held.ack()?;
    Ok(exit)
}

/// The note in square brackets that a shell job's result adds after its output, if any.
fn advice(report: &Report) -> Option<&str> {
    let added = report.result.as_ref()?.text.strip_prefix(&report.output)?;
    added.trim().strip_prefix('[')?.strip_suffix(']')
}

fn describe(report: &Report) -> String {
    let text = outlast_protocol::text::plain(&report.text());
    match report.result.as_ref().map_or(0, |result| result.files.len()) {
        0 => text,
        files => format!(
            "{}\n[Files in `outlast show --json {}`: {files}]",
            text.trim_end(),
            report.job.id
        ),
    }
}
