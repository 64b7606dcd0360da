//! Running a call in the foreground, as `run` and `call` do: its keys, its signals and its ending.

use std::{
    io::{self, IsTerminal as _, Write as _},
    sync::Arc,
    thread::JoinHandle,
};

use anyhow::{Result, ensure};
use outlast_client::{Client, Held};
use outlast_plugins::shell::attachment::Order;
use outlast_protocol::{
    Report,
    wire::{CallRequest, Settled},
};
use outlast_system::{Signal, console};

use super::{
    Exit, Output, attach,
    commentary::{self, Commentary},
    feed::{self, Input},
    foreground_call::ForegroundCall,
    keyboard::{self, Typing},
    link::Link,
    output::{ended_as_usual, remark, standing},
    printing::Reader,
    race::Race,
    signals,
    terminal::{self, Terminal},
};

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

/// Launches the call, and returns when it ends or moves to the background.
pub(super) fn run(
    client: &Client,
    request: CallRequest,
    typing: Typing,
    showing: Showing,
    out: Output,
) -> Result<Exit> {
    let race = Race::new();
    // Signals are caught before the launch, so that one which arrives during it still reaches the
    // new job.
    let caught = race.catch(&signals::CAUGHT)?;
    let taken = Terminal::take(typing);
    let terminal = taken.as_ref().map(|taken| taken.0.clone());
    let reader = match (showing, &terminal) {
        _ if out.json => None,
        (Showing::Result, _) => None,
        (Showing::Pipeline, _) => Some(Reader::Pipeline),
        (_, Some(terminal)) if typing == Typing::Keys => Some(Reader::Terminal(terminal.clone())),
        _ => Some(Reader::Plain),
    };
    let call = ForegroundCall::new(client, &race, &request, link(showing, reader.as_ref()));
    // The thread that launches starts last. If any thread cannot be started, there is no job yet to
    // leave behind.
    call.spawn(|call| signals::handle(caught, call))?;
    if matches!(reader, Some(Reader::Terminal(_))) {
        follow_size(&call, &race)?;
    }
    let feeding = match terminal {
        Some(_) => pass_keys(&call, typing).map(|()| None)?,
        None => pass_stdin(&call, typing, showing)?,
    };
    let printing = reader.map(|reader| call.print_output(reader)).transpose()?;
    let (streams, commentary) = (Streams { printing, feeding, terminal }, Commentary::default());
    let to_end = commentary.clone();
    call.spawn(move |call| {
        let held = call.launch(request)?.settle()?;
        call.settle();
        to_end.end();
        conclude(call, held, streams, showing, out)
    })?;

    let outcome = race.outcome_within(commentary::REDRAW_INTERVAL).unwrap_or_else(|| {
        commentary.begin(&call, showing);
        call.outcome(&race)
    });
    commentary.end();
    outcome
}

/// The threads and the terminal that connect this process's standard streams to the job's.
struct Streams {
    printing: Option<JoinHandle<bool>>,
    feeding: Option<JoinHandle<bool>>,
    terminal: Option<Terminal>,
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

fn follow_size(call: &Arc<ForegroundCall>, race: &Race) -> Result<()> {
    let resizes = race.catch(&[Signal::Resize])?;
    let follow = move |call: &Arc<ForegroundCall>| {
        if let Some(keeper) = call.keeper() {
            resizes.for_each(|_| attach::match_size(&keeper.attachment));
        }
        Ok(None)
    };
    call.spawn(follow).map(drop)
}

fn pass_keys(call: &Arc<ForegroundCall>, typing: Typing) -> Result<()> {
    let read_keys = move |call: &Arc<ForegroundCall>| {
        let (job, mut input) = (call.job().id, Input::of(call));
        let send = move |keys: &[u8], eof| {
            ensure!(input.send(keys, eof)?, "{job} takes no more input");
            Ok(())
        };
        keyboard::forward(typing, send, || call.detach(job)).map(|()| None)
    };
    call.spawn(read_keys).map(drop)
}

/// Starts a thread that feeds stdin to the job, if that was asked for.
fn pass_stdin(
    call: &Arc<ForegroundCall>,
    typing: Typing,
    showing: Showing,
) -> Result<Option<JoinHandle<bool>>> {
    let is_wanted = match showing {
        Showing::Result => return Ok(None),
        Showing::Pipeline => !io::stdin().is_terminal(),
        // `/dev/null` does not count as redirected. Its immediate EOF would close an input that is
        // meant for `outlast send`.
        Showing::Output => typing == Typing::Lines && console::is_stdin_redirected(),
    };
    if !is_wanted && console::has_input() {
        remark("stdin is not read: --pipe passes it to the job, and `</dev/null` silences this");
    }
    is_wanted.then(|| call.spawn(|call| feed::feed(Input::of(call)).map(|()| None))).transpose()
}

/// Prints how the call ended, or that it was detached, and then acknowledges its notice.
fn conclude(
    call: &ForegroundCall,
    held: Held<Settled>,
    Streams { printing, feeding, terminal }: Streams,
    showing: Showing,
    out: Output,
) -> Result<Option<Exit>> {
    let (job, streams) = (call.job().id, printing.is_some());
    if matches!(held.value, Settled::Detached(_)) {
        call.stop_printing();
    } else if printing.is_some_and(|thread| thread.join().unwrap_or(true)) {
        // The printing thread failed, and its error has already ended the race.
        return Ok(None);
    }
    terminal.iter().for_each(Terminal::restore);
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
            if showing == Showing::Pipeline && feeding.is_some_and(|it| !it.is_finished()) {
                remark("its input ends here, and the rest of the pipe is not passed on");
            }
            Exit::GOES_ON
        }
    };
    held.ack()?;
    Ok(Some(exit))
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
