//! What signals do to a foreground call. They are passed on as requests, whose effect settles it.

use std::{
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use outlast::{JobId, JobState};
use outlast_client::Error;
use outlast_system::{Signal, signals::Caught};

use super::{Exit, GRACE, attached::Attached};

/// QUIT too, or Ctrl-\ would leave the terminal as the keyboard set it.
pub(super) const CAUGHT: [Signal; 5] =
    [Signal::Interrupt, Signal::Terminate, Signal::Quit, Signal::HangUp, Signal::Suspend];
/// The others cancel.
const DETACH: [Signal; 2] = [Signal::HangUp, Signal::Suspend];

pub(super) fn obey(mut signals: Caught, call: &Arc<Attached>) -> Result<Option<Exit>> {
    for signal in signals.by_ref() {
        let job = call.signalled_job()?;
        if !DETACH.contains(&signal) {
            break;
        }
        if call.detach(job)? {
            call.enter(|_| leave_soon(Exit::GOES_ON))?;
        }
    }
    let job = call.job().id;
    call.enter(move |call| {
        drop(call.client.cancel(job)?);
        leave_soon(Exit::CANCELLED)
    })?;
    // Two signals can come at once, and to leave before the first is passed on would detach the job.
    await_recorded_stop(call, job)
        .with_context(|| format!("{job} may still be running, until `outlast cancel {job}`"))?;
    // A second signal says not to wait until the job is gone.
    Ok(signals.find(|signal| !DETACH.contains(signal)).map(|_| Exit::CANCELLED))
}

/// The daemon has done as it was asked, so the call ends by itself, unless its stdout is stalled.
fn leave_soon(exit: Exit) -> Result<Option<Exit>> {
    sleep(GRACE);
    Ok(Some(exit))
}

/// It fails only if the daemon is silent. The cancel itself reports any other trouble.
fn await_recorded_stop(call: &Attached, job: JobId) -> Result<(), Error> {
    let (client, began) = (call.impatient(), Instant::now());
    while began.elapsed() < GRACE {
        match client.show(&job.to_string()).map(|report| report.job.state) {
            Ok(JobState::Running | JobState::Waiting) => sleep(Duration::from_millis(20)),
            Err(error @ Error::TimedOut(_)) => return Err(error),
            _ => break,
        }
    }
    Ok(())
}
