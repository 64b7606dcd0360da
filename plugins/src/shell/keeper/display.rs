//! The keeper as a job's terminal: it lays the output out, saves that for readers, and answers queries.

use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use outlast_actors::{LogWriter, SavedScreen};

use super::input::Stdin;
use crate::shell::{attachment::Size, screen::Screen};

/// The least time between two periodic saves of the screen.
const SAVE_PERIOD: Duration = Duration::from_millis(50);
/// How often, and for how long, replies wait for the terminal to leave line mode.
const REPLY_PERIOD: Duration = Duration::from_millis(10);
const REPLY_PATIENCE: Duration = Duration::from_secs(10);
const MAX_REPLIES: usize = 4096;

pub(super) struct Display {
    pub(super) screen: Screen,
    log: PathBuf,
    /// `None` once a write has failed. Readers then have the raw log.
    scrollback: Option<LogWriter>,
    is_saved: bool,
    next_save: Instant,
    /// Replies that the job could not read yet, and when to give up on them.
    replies: Option<(String, Instant)>,
}

impl Display {
    pub(super) fn new(size: Size, log: &Path, cap: u64, now: Instant) -> Self {
        let mut display = Self {
            screen: Screen::new(size),
            log: log.into(),
            scrollback: LogWriter::open(&SavedScreen::scrollback(log), cap).ok(),
            is_saved: false,
            next_save: now,
            replies: None,
        };
        display.save();
        display
    }

    /// Takes output, and returns the lines that it wrote. `answers` says whether to answer the
    /// job's queries. It is `false` if a real terminal is attached, which answers them itself.
    pub(super) fn read(&mut self, output: &[u8], answers: bool, now: Instant) -> Vec<String> {
        let news = self.screen.read(output);
        self.note_change(&news.scrolled);
        if answers && !news.replies.is_empty() {
            let mut replies = self.replies.take().map(|(replies, _)| replies).unwrap_or_default();
            if replies.len() < MAX_REPLIES {
                replies += &news.replies;
            }
            self.replies = Some((replies, now + REPLY_PATIENCE));
        }
        news.frames
    }

    pub(super) fn resize(&mut self, size: Size) {
        let news = self.screen.resize(size);
        self.note_change(&news.scrolled);
    }

    fn note_change(&mut self, scrolled: &str) {
        self.is_saved = false;
        self.record(|scrollback| scrollback.write(scrolled.as_bytes()));
    }

    fn record(&mut self, write: impl FnOnce(&mut LogWriter) -> io::Result<()>) {
        if self.scrollback.take_if(|scrollback| write(scrollback).is_err()).is_some() {
            SavedScreen::remove(&self.log);
        }
    }

    /// Brings what readers see up to date.
    pub(super) fn save(&mut self) {
        if std::mem::replace(&mut self.is_saved, true) {
            return;
        }
        let (mut saved, size, log) = (SavedScreen::default(), self.screen.size(), self.log.clone());
        (saved.rows, saved.columns) = (size.rows, size.columns);
        (saved.shown_from, saved.text) = (self.screen.shown_from(), self.screen.text());
        self.record(|scrollback| {
            saved.scrolled = scrollback.end();
            saved.save(&log)
        });
        self.next_save = Instant::now() + SAVE_PERIOD;
    }

    pub(super) fn tick(&mut self, stdin: &mut Stdin, now: Instant) {
        self.replies.take_if(|(replies, until)| stdin.reply(replies) || *until <= now);
        if self.next_save <= now {
            self.save();
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let reply = self.replies.as_ref().map(|_| Instant::now() + REPLY_PERIOD);
        reply.into_iter().chain((!self.is_saved).then_some(self.next_save)).min()
    }

    pub(super) fn last_line(&self) -> Option<String> {
        self.screen.text().lines().rfind(|line| !line.trim().is_empty()).map(Into::into)
    }

    /// The screen, if it seems to wait for an answer.
    pub(super) fn prompt(&self) -> Option<String> {
        Some(self.screen.text())
            .filter(|text| self.screen.seems_to_ask() && !text.trim().is_empty())
    }
}
