//! What signals do to a foreground call. Each becomes a request to cancel or detach the job, and
//! the daemon then answers the call.

use std::{
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use outlast_client::Error;
use outlast_protocol::{JobId, JobState};
use outlast_system::{Signal, signals::Caught};

use super::{Exit, GRACE, foreground_call::ForegroundCall};

/// The signals that a foreground call catches. Without QUIT, Ctrl-\ would kill the process before
/// it had restored the terminal.
pub(super) const CAUGHT: [Signal; 5] =
    [Signal::Interrupt, Signal::Terminate, Signal::Quit, Signal::HangUp, Signal::Suspend];
/// The signals that detach the job. The others cancel it.
const DETACH: [Signal; 2] = [Signal::HangUp, Signal::Suspend];

pub(super) fn handle(mut signals: Caught, call: &Arc<ForegroundCall>) -> Result<Option<Exit>> {
    for signal in signals.by_ref() {
        let job = call.signalled_job()?;
        if !DETACH.contains(&signal) {
            break;
        }
        if call.detach(job)? {
            call.spawn(|_| exit_after_grace(Exit::GOES_ON))?;
        }
    }
    let job = call.job().id;
    call.spawn(move |call| {
        drop(call.client.cancel(job)?);
        exit_after_grace(Exit::CANCELLED)
    })?;
    // Two signals can arrive together. If the second made this process exit before the daemon had
    // the cancel, the closed connection would detach the job instead.
    await_recorded_stop(call, job)
        .with_context(|| format!("{job} may still be running, until `outlast cancel {job}`"))?;
    // After a second signal, exit without waiting until the job is gone.
    Ok(signals.find(|signal| !DETACH.contains(signal)).map(|_| Exit::CANCELLED))
}

/// Ends the race after [`GRACE`]. The daemon has done what was asked, so the call normally ends the
/// race first. This is for a call whose stdout has stalled.
fn exit_after_grace(exit: Exit) -> Result<Option<Exit>> {
    sleep(GRACE);
    Ok(Some(exit))
}

/// Waits until the daemon has recorded the cancel. This fails only if the daemon is silent, since
/// the cancel itself reports any other error.
fn await_recorded_stop(call: &ForegroundCall, job: JobId) -> Result<(), Error> {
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
