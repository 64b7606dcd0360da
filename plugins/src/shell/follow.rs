//! The host's side of a running shell job.

use std::{
    collections::VecDeque,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use outlast_actors::{Context, Ending, Input, Spec};
use outlast_system::transport::{AsyncStream, into_async};
use tokio::{
    io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader},
    task::spawn_blocking,
    time::sleep,
};

use super::{
    files::JobFiles,
    recover::{self, Fate},
    takeover, watchdog,
    wire::{self, Exit, InterimNotice, News, Request},
};
use crate::endings::{CUT_SHORT, never_ran};

pub(super) struct Follower {
    cx: Context,
    files: JobFiles,
    /// Whether this host launched the job.
    is_new: bool,
    /// Whether the machine is known not to have restarted since the launch.
    is_same_boot: bool,
    /// Whether the keeper has said that the job started. The watchdog reads it too.
    has_hello: Arc<AtomicBool>,
    /// Whether the keeper has said that it holds the job.
    was_holding: bool,
    /// The job's time between TERM and KILL.
    grace: Duration,
    next_notice: u32,
    /// Notices that could not be stored, as on a full disk. They must be posted before any later
    /// one, or the runtime would drop them as repeats.
    unposted: VecDeque<InterimNotice>,
}

impl Follower {
    /// Adds to `spec` what the runtime must know of work that follows a keeper.
    pub(super) fn spec(spec: Spec, takes_input: bool, grace: Duration) -> Spec {
        let spec = spec.self_governed().stop_deadline(takeover::stop_deadline(grace));
        if takes_input { spec.accepts_input() } else { spec }
    }

    pub(super) fn of_new_keeper(cx: Context, grace: Duration) -> Self {
        Self { is_new: true, ..Self::of_old_keeper(cx, true, grace) }
    }

    pub(super) fn of_old_keeper(cx: Context, is_same_boot: bool, grace: Duration) -> Self {
        Self {
            files: JobFiles(cx.directory()),
            cx,
            is_new: false,
            is_same_boot,
            grace,
            was_holding: false,
            has_hello: Arc::default(),
            next_notice: 0,
            unposted: VecDeque::new(),
        }
    }

    /// Awaits `launch`, which may give a first connection to the keeper, and follows the job to its
    /// ending. An error from `launch` means that no keeper was started.
    pub(super) async fn follow(
        mut self,
        launch: impl Future<Output = Result<Option<AsyncStream>, String>>,
    ) -> Ending {
        let (cx, has_hello, grace) = (self.cx.clone(), self.has_hello.clone(), self.grace);
        // A silent keeper can hold up any step of this, so the watchdog runs beside all of it.
        let following = async {
            match launch.await {
                Ok(first) => self.follow_keeper(first).await,
                Err(why) => never_ran(Ending::failed(why)),
            }
        };
        let cause = tokio::select! {
            biased;
            ending = following => return ending,
            cause = watchdog::until_stop_is_overdue(&cx, &has_hello, grace) => cause,
        };
        let (files, job, may_be_unstarted) = (self.files.clone(), cx.id(), self.may_be_unstarted());
        let end = move || takeover::end_job(&files, job, cause.into(), may_be_unstarted);
        let fate = spawn_blocking(end).await.unwrap_or(Fate::MayRun);
        self.ending(fate).await.unwrap_or(Ending::abandoned(cause))
    }

    /// Reconnects until the job's fate is known. A failed connection does not show that the job has
    /// ended, so the job's files decide that.
    async fn follow_keeper(&mut self, mut first: Option<AsyncStream>) -> Ending {
        let mut pause = Duration::from_millis(1);
        loop {
            let stream = first.take().map_or_else(|| self.files.connect().and_then(into_async), Ok);
            if let Ok(stream) = stream
                && let Ok(Some(exit)) = self.converse(stream).await
            {
                return self.conclude(exit).await;
            }
            let (files, job) = (self.files.clone(), self.cx.id());
            let may_be_unstarted = self.may_be_unstarted();
            let fate = spawn_blocking(move || recover::fate(&files, job, may_be_unstarted)).await;
            if let Some(ending) = self.ending(fate.unwrap_or(Fate::MayRun)).await {
                return ending;
            }
            pause = (pause * 2).min(Duration::from_secs(1));
            sleep(pause).await;
        }
    }

    fn may_be_unstarted(&self) -> bool {
        self.is_same_boot && !self.has_hello.load(Relaxed)
    }

    async fn ending(&mut self, fate: Fate) -> Option<Ending> {
        Some(match (fate, self.cx.stop_cause()) {
            (Fate::MayRun, _) => return None,
            (Fate::Ended(exit), _) => self.conclude(exit).await,
            (Fate::NeverStarted, Some(cause)) => never_ran(Ending::stopped(cause)),
            (Fate::NeverStarted, None) if self.was_holding => {
                Ending::never_started(recover::LOST_WAITING)
            }
            (Fate::NeverStarted, None) if self.is_new => never_ran(Ending::failed(
                "its keeper was gone before starting it, as under too low a `ulimit`, or if its caller is killed just then",
            )),
            (Fate::NeverStarted, None) => Ending::never_started(CUT_SHORT),
            (Fate::Lost(_), Some(cause)) => Ending::abandoned(cause),
            (Fate::Lost(why), None) => Ending::interrupted(why),
        })
    }

    /// Relays both ways until the job ends or the connection does.
    async fn converse(&mut self, stream: AsyncStream) -> io::Result<Option<Exit>> {
        let (reader, mut writer) = tokio::io::split(stream);
        let mut lines = BufReader::with_capacity(512, reader).lines();
        let (mut unanswered, mut has_sent_stop, mut is_holding) = (VecDeque::new(), false, false);
        loop {
            self.post_notices().await;
            let request = tokio::select! {
                line = lines.next_line() => {
                    let Some(line) = line? else { return Ok(None) };
                    match serde_json::from_str(&line) {
                        Ok(News::Holding) => {
                            (is_holding, self.was_holding) = (true, true);
                            // If the job has been released meanwhile, wait for the outcome of its
                            // start.
                            if self.cx.is_held() {
                                self.cx.started();
                            }
                        }
                        Ok(News::Hello { .. }) => {
                            self.has_hello.store(true, Relaxed);
                            self.cx.started();
                        }
                        Ok(News::Output { last_line }) => self.cx.progress(last_line),
                        Ok(News::Notice(notice)) => self.note(notice),
                        Ok(News::Input { refusal }) => {
                            if let Some(input) = unanswered.pop_front() {
                                Input::reply(input, refusal.map_or(Ok(()), |it| Err(it.into())));
                            }
                        }
                        Ok(News::Ended(exit)) => {
                            // Closing the connection takes a moment, which the ending need not wait for.
                            tokio::spawn(async move { drop((lines, writer)) });
                            return Ok(Some(exit));
                        }
                        Err(error) => tracing::debug!(%error, "the keeper sent an unknown message"),
                    }
                    continue;
                }
                () = sleep(Duration::from_secs(1)), if !self.unposted.is_empty() => continue,
                cause = self.cx.stop_requested(), if !has_sent_stop => {
                    has_sent_stop = true;
                    Request::Stop { cause: cause.into() }
                }
                () = self.cx.released(), if is_holding && self.cx.stop_cause().is_none() => {
                    is_holding = false;
                    Request::Release
                }
                mut input = self.cx.input() => {
                    let text = std::mem::take(&mut input.text);
                    let request = Request::Input { text, eof: input.eof, is_key: input.is_key };
                    unanswered.push_back(input);
                    request
                }
            };
            // The keeper may have exited with its last news still unread, so read on regardless.
            let _ = writer.write_all(&wire::line(&request)?).await;
            #[allow(clippy::if_same_then_else, reason = "crash points are empty outside tests")]
            if has_sent_stop {
                crash_point!(StopSent);
            } else if matches!(request, Request::Release) {
                crash_point!(ReleaseSent);
            }
        }
    }

    fn note(&mut self, notice: InterimNotice) {
        if notice.number >= self.next_notice {
            self.next_notice = notice.number + 1;
            self.unposted.push_back(notice);
        }
    }

    async fn post_notices(&mut self) {
        while let Some(InterimNotice { number, kind, detail }) = self.unposted.front().cloned()
            && self.cx.notify(number, kind, detail).await.is_ok()
        {
            self.unposted.pop_front();
        }
    }

    async fn conclude(&mut self, mut exit: Exit) -> Ending {
        exit.notices.drain(..).for_each(|notice| self.note(notice));
        self.post_notices().await;
        exit.into()
    }
}
