//! The threads that attend a foreground call: they handle its signals, pass on its input, and print
//! its output and its progress.
//!
//! The main thread makes the call, and a quick one never starts them. Once they have started, the
//! main thread is one more runner in the [`Race`], and the thread that awaits the race's outcome
//! ends the process.

use std::{
    mem, process,
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::{Context as _, Result, bail, ensure};
use outlast_client::Held;
use outlast_protocol::wire::Settled;
use outlast_system::{Signal, signals::Postponed};
use parking_lot::Mutex;

use super::{
    Exit, Output, attach,
    commentary::{self, Commentary},
    feed::{self, Input},
    foreground::Showing,
    foreground_call::ForegroundCall,
    keyboard::{self, Typing},
    printing::{self, Reader},
    race::{Race, Spawner},
    signals,
    terminal::{Taken, Terminal},
};

/// What the helpers are to do.
pub(super) struct Plan {
    pub(super) race: Race,
    pub(super) postponed: Option<Postponed>,
    /// The terminal whose keys are read.
    pub(super) taken: Option<Taken>,
    pub(super) reader: Option<Reader>,
    /// Whether stdin is fed to the job.
    pub(super) feeds: bool,
    pub(super) typing: Typing,
    pub(super) showing: Showing,
    pub(super) out: Output,
}

/// A call's helpers, whether or not they have started.
pub(super) struct Helpers {
    call: Arc<ForegroundCall>,
    out: Output,
    stage: Mutex<Stage>,
    /// Why they could not start late.
    failure: Mutex<Option<anyhow::Error>>,
}

#[derive(Default)]
enum Stage {
    Planned(Plan),
    Started(Threads),
    /// They could not start, or the daemon has answered and it is too late.
    #[default]
    Over,
}

struct Threads {
    spawner: Spawner,
    commentary: Commentary,
    terminal: Option<Terminal>,
    printing: Option<JoinHandle<bool>>,
    feeding: Option<JoinHandle<bool>>,
    /// Awaits the race's outcome, and ends the process.
    judge: JoinHandle<()>,
}

impl Helpers {
    pub(super) fn new(call: &Arc<ForegroundCall>, plan: Plan) -> Self {
        Self {
            call: call.clone(),
            out: plan.out,
            stage: Stage::Planned(plan).into(),
            failure: Mutex::default(),
        }
    }

    /// Starts them, unless that has been tried. Gives the error, if this try fails.
    pub(super) fn start(&self) -> Result<()> {
        let mut stage = self.stage.lock();
        *stage = match mem::take(&mut *stage) {
            Stage::Planned(plan) => Stage::Started(plan.start(&self.call)?),
            stage => stage,
        };
        Ok(())
    }

    /// Starts them while the call is under way. If they cannot start, nobody would see the job's
    /// output. So the job is cancelled, at the first call of this that knows it, and the verb fails.
    pub(super) fn start_late(&self) {
        let mut failure = self.failure.lock();
        *failure = failure.take().or(self.start().err());
        if let Some(job) = self.call.job_if_launched()
            && let Some(error) = failure.take()
        {
            let outcome = match self.call.impatient().cancel(job.id).and_then(Held::ack) {
                Ok(_) => format!("{} is cancelled", job.id),
                Err(_) => format!("{} may go on", job.id),
            };
            exit(Err(error.context(outcome)), self.out);
        }
    }

    /// Takes the daemon's answer, and calls `conclude` once the job's output has been printed.
    /// `conclude` is told whether stdin was still being fed.
    pub(super) fn finish(
        &self,
        answer: Result<Held<Settled>>,
        conclude: impl FnOnce(Held<Settled>, bool) -> Result<Exit>,
    ) -> Result<Exit> {
        let has_signal = |plan: &Plan| plan.postponed.as_ref().is_some_and(Postponed::has_come);
        if answer.is_ok() && matches!(&*self.stage.lock(), Stage::Planned(plan) if has_signal(plan))
        {
            self.start()?;
        }
        let (call, stage) = (&self.call, mem::take(&mut *self.stage.lock()));
        let answer = answer.inspect(|_| call.settle());
        let has_ended = answer.as_ref().is_ok_and(|it| matches!(it.value, Settled::Finished(_)));
        match stage {
            Stage::Planned(Plan { postponed, reader, out, .. }) => {
                // A signal can now kill this process, in case its stdout or the daemon stalls.
                drop(postponed);
                let reader = reader.filter(|_| has_ended);
                let printed = reader.map_or(Ok(()), |reader| printing::print(call, &reader));
                exit(printed.and_then(|()| conclude(answer?, false)), out)
            }
            Stage::Started(Threads { spawner, commentary, terminal, printing, feeding, judge }) => {
                spawner.run(|| {
                    let held = answer?;
                    commentary.end();
                    if !has_ended {
                        call.stop_printing();
                    } else if printing.is_some_and(|thread| thread.join().unwrap_or(true)) {
                        // The printing thread failed, and its error has already ended the race.
                        return Ok(None);
                    }
                    terminal.iter().for_each(Terminal::restore);
                    conclude(held, feeding.is_some_and(|it| !it.is_finished())).map(Some)
                });
                let _ = judge.join();
                bail!("a thread panicked")
            }
            Stage::Over => Err(self.failure.lock().take().context("the call has no helpers")?),
        }
    }
}

impl Plan {
    fn start(self, call: &Arc<ForegroundCall>) -> Result<Threads> {
        let Self { race, postponed, taken, reader, feeds, typing, showing, out } = self;
        let (spawner, commentary) = (race.spawner.clone(), Commentary::default());
        let terminal = taken.as_ref().map(|taken| taken.0.clone());
        let caught = race.catch(&signals::CAUGHT)?;
        drop(postponed);
        call.spawn(|call| signals::handle(caught, call))?;
        if matches!(reader, Some(Reader::Terminal(_))) {
            follow_size(call, &race)?;
        }
        if terminal.is_some() {
            pass_keys(call, typing)?;
        }
        let feed = || call.spawn(|call| feed::feed(Input::of(call)).map(|()| None));
        let feeding = feeds.then(feed).transpose()?;
        let printing = reader.map(|reader| call.print_output(reader)).transpose()?;

        let (call, comments) = (call.clone(), commentary.clone());
        let judge = move || {
            let outcome = race.outcome_within(commentary::REDRAW_INTERVAL).unwrap_or_else(|| {
                comments.begin(&call, showing);
                call.outcome(&race)
            });
            comments.end();
            drop((taken, race));
            exit(outcome, out)
        };
        let judge = thread::Builder::new().spawn(judge).context("cannot start a thread")?;
        Ok(Threads { spawner, commentary, terminal, printing, feeding, judge })
    }
}

fn exit(outcome: Result<Exit>, out: Output) -> ! {
    process::exit(super::report(outcome, out).code().into())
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
