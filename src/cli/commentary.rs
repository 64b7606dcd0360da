//! What stderr says while a foreground call goes on: its questions and, on a terminal, its progress.

use std::{
    collections::HashSet,
    io::{self, IsTerminal as _, Write as _},
    mem,
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use outlast_client::{Family, Update};
use outlast_protocol::{Job, NoticeId, text, units::format_duration};
use outlast_system::{Out, console};
use parking_lot::Mutex;
use unicode_truncate::UnicodeTruncateStr as _;

use super::{answer, foreground::Showing, foreground_call::ForegroundCall, output::remark};

/// How often the progress is redrawn. A call that ends sooner is not followed at all.
pub(super) const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub(super) struct Commentary(Arc<Mutex<Stage>>);

#[derive(Default)]
enum Stage {
    #[default]
    NotBegun,
    Live(Live),
    Over,
}

impl Commentary {
    /// Comments on the call from other threads, until [`end`](Self::end).
    pub(super) fn begin(&self, call: &Arc<ForegroundCall>, showing: Showing) {
        let draws = showing == Showing::Result && io::stderr().is_terminal();
        let comment = |work: fn(&Self, &ForegroundCall, bool)| {
            let this = self.clone();
            let spawned = call.spawn(move |call| {
                work(&this, call, draws);
                Ok(None)
            });
            // The call matters more than the comments on it.
            spawned.err().inspect(|error| remark(format_args!("no commentary: {error:#}")));
        };
        comment(Self::follow);
        if draws {
            comment(|this, call, _| {
                while this.with(call, Live::draw).is_some() {
                    sleep(REDRAW_INTERVAL);
                }
            });
        }
    }

    /// Erases the progress line, and stops any further comments.
    pub(super) fn end(&self) {
        if let Stage::Live(mut live) = mem::replace(&mut *self.0.lock(), Stage::Over) {
            live.erase();
        }
    }

    /// Follows the job's updates. Errors are ignored, because the call itself reports a lost
    /// daemon.
    fn follow(&self, call: &ForegroundCall, draws: bool) {
        let mut updates = call.client.updates(Some(call.job().session.clone()));
        while self.with(call, |live| draws || live.may_ask()) == Some(true)
            && let Ok(update) = updates.read()
        {
            self.with(call, |live| live.note(update));
        }
    }

    /// Waits for the launch, and then acts, unless the commentary is over.
    fn with<T>(&self, call: &ForegroundCall, act: impl FnOnce(&mut Live) -> T) -> Option<T> {
        let job = call.job();
        let mut stage = self.0.lock();
        if let Stage::NotBegun = *stage {
            *stage = Stage::Live(Live::new(job.clone(), call.job_began()));
        }
        if let Stage::Live(live) = &mut *stage { Some(act(live)) } else { None }
    }
}

struct Live {
    began: Instant,
    family: Family,
    announced: HashSet<NoticeId>,
    is_drawn: bool,
}

impl Live {
    fn new(job: Job, began: Instant) -> Self {
        if let Some(what) = &job.waits_for {
            remark(format_args!("{} waits for {what}", job.id));
        }
        Self { began, family: Family::new(job), announced: HashSet::new(), is_drawn: false }
    }

    /// Whether the job may still ask a question. A shell command asks only for permission to start,
    /// so it cannot ask once it has printed something.
    fn may_ask(&self) -> bool {
        let job = self.family.head();
        job.command.is_none() || job.progress.is_none()
    }

    fn note(&mut self, update: Update) {
        self.family.note(update);
        let fresh = self.family.questions().filter(|question| self.announced.insert(question.id));
        for question in fresh.cloned().collect::<Vec<_>>() {
            self.erase();
            let (asker, invitation) = (question.id.job(), answer::describe_question(&question));
            remark(format_args!("{asker} waits for an answer. {invitation}"));
        }
    }

    fn draw(&mut self) {
        let Job { tool, state, progress, .. } = self.family.head();
        let progress = progress.as_ref().map(ToString::to_string).unwrap_or_default();
        let elapsed = format_duration(self.began.elapsed());
        let line = text::one_line(&format!("{elapsed} {state} {tool} {progress}"), 1000);
        // A line that wraps could not be erased.
        let width = console::columns(Out::Stderr).map_or(79, |columns| columns - 1);
        let _ = write!(io::stderr(), "\r{}\x1b[K", line.unicode_truncate(width.into()).0);
        self.is_drawn = true;
    }

    fn erase(&mut self) {
        if mem::take(&mut self.is_drawn) {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
