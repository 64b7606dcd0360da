//! From a decided ending to a recorded one: stopping the processes, and naming those that stay.

use std::{
    io::ErrorKind,
    time::{Duration, Instant},
};

use outlast_actors::{GRACE, Leftover};
use outlast_system::Order;

use super::RunningJob;
use crate::shell::{
    keeper::output::Pace,
    orphans::leftover,
    wire::{Cause, Exit, News},
};

/// After the main process exits, its children have this long to exit before they count as
/// leftovers.
const SETTLE: Duration = Duration::from_millis(50);
/// How often to check the processes where no signal would report a change.
const STOP_PERIOD: Duration = Duration::from_millis(50);
const SLOW_PERIOD: Duration = Duration::from_secs(1);
/// The most leftovers that are named.
const NAMED: usize = 16;
/// The most that a pipe or a terminal can hold.
const MAX_BUFFERED: usize = 1 << 20;

impl RunningJob {
    pub(super) fn stop(&mut self, cause: Cause, now: Instant) {
        self.decided.get_or_insert((cause, now));
        if self.stopping.is_none() {
            self.tree.tell(Order::Terminate);
            (self.stopping, self.next_look) = (Some(now), Some(now + STOP_PERIOD));
        }
    }

    /// Moves a decided ending on. Gives whether the keeper's work is done.
    pub(super) fn look_at_processes(&mut self, now: Instant) -> bool {
        let Some((cause, decided_at)) = self.decided else { return false };
        let survivors = self.tree.survivors(NAMED).into_iter();
        let survivors: Vec<_> = survivors.map(|(pid, command)| leftover(pid, &command)).collect();
        let is_empty = survivors.is_empty();
        if !is_empty && self.kill_leftovers && now >= decided_at + SETTLE {
            self.stop(cause, now);
        }
        let stopping_for = self.stopping.map(|since| now - since);
        if !is_empty && stopping_for >= Some(self.grace) {
            self.tree.tell(Order::Kill);
        }
        // A process that outlives KILL is stuck in the kernel or is another user's.
        let waits = !is_empty
            && stopping_for.map_or(now < decided_at + SETTLE, |time| time < self.grace + GRACE);
        if self.exit.is_none() && !waits {
            self.end(cause, survivors, now);
        }
        self.save();
        let needs_looks = !self.is_saved || !self.tree.reports_deaths();
        self.next_look =
            if waits { Some(now + STOP_PERIOD) } else { needs_looks.then(|| now + SLOW_PERIOD) };
        if is_empty {
            self.drain(now);
            self.display.iter_mut().for_each(|display| display.save());
        }
        is_empty && self.is_saved
    }

    /// Logs what has been written so far. A leftover that prints without end cannot hold this up.
    fn drain(&mut self, now: Instant) {
        let mut drained = 0;
        while drained < MAX_BUFFERED {
            match self.pump(Pace::Unchecked, now) {
                0 if self.output.is_arriving() => {}
                0 => return,
                count => drained += count,
            }
        }
    }

    fn end(&mut self, cause: Cause, leftovers: Vec<Leftover>, now: Instant) {
        self.drain(now);
        self.output.close();
        if let Some(display) = &mut self.display {
            display.save();
            display.screen.unfinished_frame().iter().for_each(|it| self.watcher.read_line(it, now));
        }
        self.watcher.finish(now);
        self.tree.reap();
        let lost = self.output.lost.as_ref();
        let code = self.tree.status().and_then(|status| status.code);
        let gave_up = cause == Cause::Exited && code == Some(0) && leftovers.is_empty();
        let exit = Exit {
            code,
            may_need_stdin: gave_up && self.early_until.is_some_and(|until| now < until),
            signal: self.tree.status().and_then(|status| status.signal),
            error: lost.map(|(_, error)| error.to_string()),
            lost_bytes: lost.map_or(0, |&(bytes, _)| bytes),
            leftovers: leftovers.into_iter().map(Into::into).collect(),
            notices: self.watcher.notices.clone(),
            ..Exit::new(cause)
        };
        self.exit = Some(exit.clone());
        // Tell the hosts first, so that their commit and this record are written at the same time.
        // A terminal's job is shown by its screen, and not by its log.
        let whole_log = self.output.whole_log().filter(|_| self.display.is_none());
        let news = News::Ended(Exit { whole_log, ..exit });
        self.peers.iter_mut().for_each(|peer| peer.send(&news));
        self.save();
    }

    /// On a full disk the keeper stays, and holds the ending in memory until it can be written.
    fn save(&mut self) {
        if let Some(exit) = self.exit.as_ref().filter(|_| !self.is_saved) {
            // A host that is listening syncs the ending itself, a moment from now.
            let saved = self.files.save_exit(exit, self.peers.is_empty());
            self.is_saved = match saved.map_err(|error| error.kind()) {
                // If the directory has been deleted, nobody is left to tell.
                Ok(()) | Err(ErrorKind::NotFound) => true,
                // The caller's limit on file size will never be lifted. If a host has been told,
                // its record must suffice.
                Err(ErrorKind::FileTooLarge) => !self.peers.is_empty(),
                Err(_) => false,
            };
        }
    }
}
