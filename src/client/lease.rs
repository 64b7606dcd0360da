//! The lease on one external job: renewing it, and sending the job's progress, output, questions
//! and ending.

use std::{io, time::Duration};

use outlast_client::{Async, Error as WireError, Held};
use outlast_protocol::wire::{Ask, EndRequest, EndState, ProgressReport, RenewRequest, Renewed};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{Wire, WireResult};
use crate::{Answer, Ending, Job, JobId, JobState, Progress};

/// How long one renewal stays open, before the next takes over.
const POLL: Duration = Duration::from_secs(3600);
/// The pause before a daemon that could not be reached is tried again.
pub(super) const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The most output in one request. As JSON it can be six times as long.
const PIECE: usize = 1 << 20;
/// The most output that is buffered until a daemon takes it.
const MAX_UNSENT: usize = 64 << 20;

pub(super) struct Lease {
    pub(super) job: JobId,
    /// Cancelled when the work must stop.
    pub(super) stop: CancellationToken,
    /// The job as it was when it moved to the background.
    detached: watch::Sender<Option<Job>>,
    wire: Wire,
    token: String,
    unsent: Mutex<Unsent>,
    has_unsent: Notify,
}

/// What the work has reported, and the daemon has not confirmed.
#[derive(Default)]
struct Unsent {
    progress: Option<Progress>,
    output: String,
    /// How many bytes came before `output`.
    offset: u64,
    is_closed: bool,
}

impl Lease {
    pub(super) fn new(wire: Wire, job: &Job, token: String) -> Self {
        let (detached, stop, unsent, has_unsent) = Default::default();
        let lease = Self { job: job.id, detached, stop, wire, token, unsent, has_unsent };
        lease.act_on(job);
        lease
    }

    /// Resolves once the job is in the background.
    pub(super) async fn detached(&self) -> Job {
        let mut detached = self.detached.subscribe();
        loop {
            if let Some(job) = detached.borrow_and_update().clone() {
                return job;
            }
            let _ = detached.changed().await;
        }
    }

    pub(super) fn progress(&self, progress: Progress) {
        self.unsent.lock().progress = Some(progress);
        self.has_unsent.notify_one();
    }

    pub(super) fn write(&self, output: &str) -> io::Result<()> {
        let mut unsent = self.unsent.lock();
        if unsent.output.len() + output.len() > MAX_UNSENT {
            return Err(io::Error::other("over 64MiB of output would be waiting for the daemon"));
        }
        if !unsent.is_closed {
            unsent.output += output;
            self.has_unsent.notify_one();
        }
        Ok(())
    }

    /// Keeps a renewal open, and passes on what the work reports. It returns once the lease is over.
    pub(super) async fn keep(&self) {
        let hold = async {
            loop {
                match self.renew(RenewRequest { wait: Some(POLL), ..Default::default() }).await {
                    Ok(_) => {}
                    Err(error) if is_permanent(&error) => return,
                    // A lease does not run out while there is no daemon, so the work continues.
                    Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
                }
            }
        };
        let report = async {
            loop {
                self.has_unsent.notified().await;
                while self.flush().await.is_err() {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        };
        tokio::select! {
            () = hold => {}
            () = report => {}
        }
    }

    /// Sends the buffered progress and output. This fails only if no daemon answers. It is safe to
    /// cancel and call again: output stays buffered until the daemon confirms it, and the offset
    /// lets the daemon ignore a repeat.
    async fn flush(&self) -> WireResult<()> {
        loop {
            let (progress, piece, offset) = {
                let Unsent { progress, output, offset, .. } = &mut *self.unsent.lock();
                (progress.take(), output[..output.floor_char_boundary(PIECE)].to_owned(), *offset)
            };
            let length = piece.len();
            if progress.is_none() && length == 0 {
                return Ok(());
            }
            let request = RenewRequest {
                progress: progress.map(ProgressReport::Steps),
                output: Some(piece),
                output_offset: Some(offset),
                ..Default::default()
            };
            match self.renew(request).await {
                Err(error) if is_unanswered(&error) => return Err(error),
                // Output that the daemon refuses, as on a full disk, is dropped. Otherwise the job
                // could never end.
                _ => {}
            }
            let mut unsent = self.unsent.lock();
            unsent.output.drain(..length);
            unsent.offset += length as u64;
        }
    }

    /// Repeats the question until it is answered. A restarted daemon has forgotten it, and learns
    /// it again from the next renewal.
    pub(super) async fn ask(&self, ask: Ask) -> WireResult<Answer> {
        loop {
            let (ask, wait) = (Some(ask.clone()), Some(POLL));
            let renewed = self.renew(RenewRequest { ask, wait, ..Default::default() }).await?;
            if let Some(answered) = renewed.answered {
                return Ok(answered.value);
            }
            if renewed.job.state.is_final() {
                return Err(WireError::Invalid(format!("{} has ended", self.job)));
            }
        }
    }

    pub(super) async fn withdraw(&self, question: String) {
        // If this fails, the question still goes away when its job ends or its daemon stops.
        let _ = self.renew(RenewRequest { withdraw: Some(question), ..Default::default() }).await;
    }

    /// Sends the last output, and then the ending. Repeating it is harmless.
    pub(super) async fn end(&self, ending: &Ending) -> WireResult<Held<Renewed, Async>> {
        self.unsent.lock().is_closed = true;
        self.flush().await?;
        let state = match ending.state() {
            JobState::Succeeded => EndState::Succeeded,
            JobState::Cancelled => EndState::Cancelled,
            _ => EndState::Failed,
        };
        let exited = ending.exit_code.map(|code| format!("it exited with code {code}"));
        let request = EndRequest {
            token: self.token.clone(),
            state,
            result: ending.result.clone(),
            error: ending.error.clone().or(exited),
            output: None,
            output_offset: None,
        };
        self.wire.end(self.job, request).await
    }

    async fn renew(&self, request: RenewRequest) -> WireResult<Renewed> {
        let request = RenewRequest { token: self.token.clone(), ..request };
        self.wire.renew(self.job, request).await.inspect(|renewed| self.act_on(&renewed.job))
    }

    /// Acts on a detach or a stop. Every reply must pass through here, because the daemon reports
    /// each change only once, in whichever reply comes first.
    fn act_on(&self, job: &Job) {
        if job.background {
            self.detached.send_modify(|known| *known = known.take().or(Some(job.clone())));
        }
        if job.state == JobState::Stopping {
            self.stop.cancel();
        }
    }
}

/// Whether the lease is over, or the request can never succeed.
pub(super) fn is_permanent(error: &WireError) -> bool {
    matches!(error.code(), Some("conflict" | "denied" | "unknown_job" | "ended" | "invalid"))
        || matches!(error, WireError::DirectoryGone(_) | WireError::Invalid(_))
}

/// Whether no daemon took the request, and a later one may.
fn is_unanswered(error: &WireError) -> bool {
    error.code().is_none_or(|code| code == "shut_down") && !is_permanent(error)
}
