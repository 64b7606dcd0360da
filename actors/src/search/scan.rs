//! From raw bytes to a page of numbered lines. It has no I/O.

use std::{borrow::Cow, collections::VecDeque, fmt};

use outlast_protocol::{Line, LinePage, Search, text, wire::gap_mark};
use regex::Regex;

use crate::Error;

/// A longer line is read as several, so that one endless line takes no more memory than this.
pub(super) const LONGEST_LINE: usize = 1 << 20;
const MAX_PATTERN: usize = 4096;
const PAGE_LINES: usize = 10_000;
const PAGE_BYTES: usize = 1 << 20;
const MIN_WIDTH: usize = 80;

/// How far a search has come. As text, it is the cursor of a page.
#[derive(Debug, Clone, Copy, Default)]
struct Cursor {
    /// The offset of the first line that has not been dealt with in full.
    byte: u64,
    /// How many lines come before that.
    lines: u64,
    /// Lines up to this number are skipped. When a long line is split by `width`, it can be the
    /// number of one of the parts.
    skip: u64,
    /// Whether the numbers above refer to a terminal's scrollback, and not to the raw log.
    is_on_screen: bool,
}

impl Cursor {
    fn parse(cursor: &str) -> Option<Self> {
        let (is_on_screen, cursor) =
            cursor.strip_prefix('s').map_or((false, cursor), |it| (true, it));
        // As signed numbers, so that counting on from one cannot overflow.
        let number = |part: &str| part.parse::<i64>().ok()?.try_into().ok();
        let numbers: Vec<u64> = cursor.split('-').map(number).collect::<Option<_>>()?;
        let [byte, lines, skip] = numbers.try_into().ok()?;
        Some(Self { byte, lines, skip, is_on_screen })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = if self.is_on_screen { "s" } else { "" };
        write!(f, "{source}{}-{}-{}", self.byte, self.lines, self.skip)
    }
}

pub(super) struct Scan {
    pattern: Option<Regex>,
    limit: usize,
    width: usize,
    keeps_last: bool,
    is_following: bool,
    is_first_page: bool,
    place: Cursor,
    found: VecDeque<Line>,
    found_bytes: usize,
    has_more: bool,
    dropped: u64,
}

impl Scan {
    pub(super) fn new(search: Search) -> Result<Self, Error> {
        let invalid = |why: &str| Err(Error::Invalid(why.into()));
        let Some(place) = search.after.as_deref().map_or(Some(Cursor::default()), Cursor::parse)
        else {
            return invalid("`after` must be the `next` that came with the page before");
        };
        if search.limit == Some(0) {
            return invalid("`limit` must be at least 1");
        }
        if search.width.is_some_and(|width| width < MIN_WIDTH) {
            return invalid(&format!("`width` must be at least {MIN_WIDTH}"));
        }
        Ok(Self {
            pattern: search.grep.as_deref().map(compile).transpose()?,
            limit: search.limit.unwrap_or(PAGE_LINES).min(PAGE_LINES),
            width: search.width.unwrap_or(usize::MAX),
            keeps_last: search.last,
            is_following: search.wait.is_some(),
            is_first_page: search.after.is_none(),
            place: Cursor { skip: place.skip.max(search.offset.min(i64::MAX as u64)), ..place },
            found: VecDeque::new(),
            found_bytes: 0,
            has_more: false,
            dropped: 0,
        })
    }

    /// The offset of the bytes that it wants next.
    pub(super) fn position(&self) -> u64 {
        self.place.byte
    }

    /// Whether to read the terminal's screen, if the job has one. A search that follows the job
    /// reads the raw log instead, so that it misses no line that the program erases or draws over.
    /// A later page is read from the same source as the first.
    pub(super) fn may_read_screen(&self) -> bool {
        self.place.is_on_screen || self.is_first_page && !self.is_following
    }

    pub(super) fn choose_screen(&mut self) {
        self.place.is_on_screen = true;
    }

    /// Reads the last piece of a scrollback, and the screen that follows it. The screen may still
    /// be redrawn, so the cursor's offset stays before it, and only `skip` records which of its
    /// lines have been read.
    pub(super) fn read_with_screen(&mut self, piece: &[u8], screen: &str) {
        let whole = piece.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        self.read(&piece[..whole], true);
        if self.is_full() {
            return;
        }
        let before = self.place;
        self.read(&[&piece[whole..], screen.as_bytes()].concat(), true);
        // The last line may still grow, so a later page begins with it again.
        let is_unfinished = !self.is_full() && !screen.is_empty() && !screen.ends_with('\n');
        let passed = self.place.lines.saturating_sub(is_unfinished.into());
        self.place = Cursor { skip: self.place.skip.max(passed), ..before };
    }

    pub(super) fn has_found(&self) -> bool {
        !self.found.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.has_more && !self.keeps_last
    }

    /// Reads the lines of a piece that starts at its [`position`](Self::position). `ends_line` says
    /// that nothing more can be added to the last of them.
    pub(super) fn read(&mut self, piece: &[u8], ends_line: bool) {
        for raw in piece.split_inclusive(|&byte| byte == b'\n') {
            if self.is_full() {
                return;
            }
            if raw.ends_with(b"\n") || ends_line {
                self.pass(raw, raw.len() as u64);
            } else if raw.len() == LONGEST_LINE {
                let cut = before_last_character(raw);
                self.pass(&raw[..cut], cut as u64);
            } else if raw.len() == piece.len() && !self.is_following {
                // The job is still writing this line, so the next page must begin with it again.
                self.offer(&cleaned(raw));
            }
        }
    }

    /// The dropped bytes count as one line, as they do in the file. No pattern matches that line.
    pub(super) fn read_gap(&mut self, bytes: u64) {
        match self.pattern {
            Some(_) => {
                (self.place.byte, self.place.lines) =
                    (self.place.byte + bytes, self.place.lines + 1)
            }
            None => self.pass(gap_mark(bytes).trim_ascii(), bytes),
        }
        if !self.is_full() {
            self.dropped += bytes;
        }
    }

    /// Offers a whole line, and moves past it unless the page had no room for it.
    fn pass(&mut self, raw: &[u8], length: u64) {
        let parts = self.offer(&cleaned(raw));
        if !self.is_full() {
            self.place.byte += length;
            self.place.lines += parts;
        }
    }

    /// Keeps the parts of a line that a match touches, and gives how many parts it has.
    fn offer(&mut self, line: &str) -> u64 {
        let mut matched = self.find(line, 0);
        let (mut start, mut parts) = (0_usize, 0);
        loop {
            let end = line.floor_char_boundary(start.saturating_add(self.width));
            if start > 0 && matched.is_some_and(|(_, match_end)| match_end <= start) {
                matched = self.find(line, start);
            }
            parts += 1;
            let number = self.place.lines + parts;
            let is_last = end == line.len();
            if number > self.place.skip && matched.is_some_and(|(at, _)| at < end || is_last) {
                self.keep(number, &line[start..end]);
            }
            if is_last || self.is_full() {
                return parts;
            }
            start = end;
        }
    }

    /// Where the first match from `start` on begins and ends. Without a pattern, all of it matches.
    fn find(&self, line: &str, start: usize) -> Option<(usize, usize)> {
        match &self.pattern {
            Some(pattern) => pattern.find_at(line, start).map(|it| (it.start(), it.end())),
            None => Some((start, line.len())),
        }
    }

    fn keep(&mut self, number: u64, text: &str) {
        while self.found.len() == self.limit
            || self.has_found() && self.found_bytes + text.len() > PAGE_BYTES
        {
            self.has_more = true;
            if !self.keeps_last {
                self.place.skip = number - 1;
                return;
            }
            self.found_bytes -= self.found.pop_front().map_or(0, |oldest| oldest.text.len());
        }
        let mut line = Line::default();
        (line.number, line.text) = (number, text.into());
        self.found_bytes += text.len();
        self.found.push_back(line);
    }

    pub(super) fn finish(self, has_ended: bool) -> LinePage {
        let mut page = LinePage::default();
        (page.lines, page.next) = (self.found.into(), self.place.to_string());
        (page.more, page.dropped, page.ended) = (self.has_more, self.dropped, has_ended);
        page
    }
}

fn compile(pattern: &str) -> Result<Regex, Error> {
    let compiled = match pattern.len() {
        ..=MAX_PATTERN => Regex::new(pattern).map_err(|why| why.to_string()),
        _ => Err(format!("it is longer than {MAX_PATTERN} bytes")),
    };
    compiled.map_err(|why| Error::Invalid(format!("the pattern is not valid: {why}")))
}

/// Most lines need no cleaning, which costs far more than looking.
fn cleaned(raw: &[u8]) -> Cow<'_, str> {
    let raw = raw.strip_suffix(b"\n").unwrap_or(raw);
    match str::from_utf8(raw) {
        Ok(line) if !line.contains(|it: char| it.is_control() && it != '\t') => line.into(),
        _ => text::clean(raw).into(),
    }
}

/// Where to cut a piece, so that a character of UTF-8 whose rest is yet to come is not broken.
fn before_last_character(piece: &[u8]) -> usize {
    let starts_character = |&at: &usize| piece[at] & 0b1100_0000 != 0b1000_0000;
    (piece.len() - 4..piece.len()).rev().find(starts_character).unwrap_or(piece.len())
}
