//! Raw terminal output in, bounded plain text out.
//!
//! Cleaned text is valid UTF-8 with no control character but newline and tab. Lines that a program
//! redrew hold their last frame, as they would on a screen. A tool's result is not terminal
//! output, and is only made [`plain`].

mod json;
mod plain;

use std::{collections::VecDeque, error::Error};

pub use json::repair_json;
pub use plain::plain;

/// The most that a text may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limit {
    /// Lines.
    pub lines: usize,
    /// Bytes.
    pub bytes: usize,
}

impl Limit {
    /// A foreground result.
    pub const RESULT: Self = Self { lines: 2000, bytes: 50 * 1024 };
    /// A notice, envelope included.
    pub const NOTICE: Self = Self { lines: 200, bytes: 16 * 1024 };

    /// What is left once `text` and a newline are spent.
    pub fn less(self, text: &str) -> Self {
        Self {
            lines: self.lines.saturating_sub(text.lines().count()),
            bytes: self.bytes.saturating_sub(text.len() + 1),
        }
    }

    /// Whether `text` is within it.
    pub fn admits(self, text: &str) -> bool {
        text.len() <= self.bytes && text.lines().count() <= self.lines
    }
}

/// The cleaned end of some output.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cleaned {
    text: String,
    /// Whether earlier output was already left out.
    partial: bool,
}

impl Cleaned {
    /// How much of the end of an output is cleaned. It bounds the time and memory that takes.
    pub const WINDOW: usize = 1024 * 1024;

    /// Cleans the end of `raw`. `partial` says that more came before it.
    pub fn from_raw(raw: &[u8], partial: bool) -> Self {
        // Unless it is mostly redrawn or escapes, a small part fills any limit.
        const GLANCE: usize = 2 * Limit::RESULT.bytes;
        let glance = Self::from_last(GLANCE, raw, partial);
        if raw.len() <= GLANCE || !Limit::RESULT.admits(&glance.text) {
            return glance;
        }
        Self::from_last(Self::WINDOW, raw, partial)
    }

    fn from_last(bytes: usize, raw: &[u8], partial: bool) -> Self {
        let skipped = raw.len().saturating_sub(bytes);
        let screen = Screen::showing(&raw[skipped..], Limit::RESULT.lines + 1);
        Self { partial: partial || skipped > 0 || screen.scrolled, text: screen.into_text() }
    }

    /// Cleans the end of a whole text.
    pub fn from_text(text: &str) -> Self {
        Self::from_raw(text.as_bytes(), false)
    }

    /// The end of a text that was not written for a terminal, made [`plain`].
    pub fn from_result(text: &str) -> Self {
        let skipped = text.ceil_char_boundary(text.len().saturating_sub(Self::WINDOW));
        Self { text: plain(&text[skipped..]), partial: skipped > 0 }
    }

    pub(crate) fn map(&self, change: impl FnOnce(&str) -> String) -> Self {
        Self { text: change(&self.text), partial: self.partial }
    }

    /// As much of the end as fits `limit`. If that is not all, a first line says so and names the
    /// `whereabouts` of the rest.
    pub fn bounded(&self, limit: Limit, whereabouts: &str) -> String {
        match self.partial {
            true => marked_end(&self.text, limit, whereabouts),
            false => bounded(&self.text, limit, whereabouts),
        }
    }
}

/// As [`Cleaned::bounded`], for a text that is to stay exactly as it is.
pub(crate) fn bounded(text: &str, limit: Limit, whereabouts: &str) -> String {
    if limit.admits(text) { text.into() } else { marked_end(text, limit, whereabouts) }
}

fn marked_end(text: &str, limit: Limit, whereabouts: &str) -> String {
    let note = |lines| {
        let kept = if lines == 1 { "line follows".into() } else { format!("{lines} lines follow") };
        format!("[Earlier output is cut; the last {kept}. The rest is in {whereabouts}]")
    };
    let tail = tail(text, limit.less(&note(limit.lines)));
    format!("{}\n{tail}", note(tail.lines().count()))
}

/// The whole last lines that fit, or the end of the last line if it alone is too long.
fn tail(text: &str, limit: Limit) -> &str {
    let mut kept = 0;
    for line in text.split_inclusive('\n').rev().take(limit.lines) {
        if kept + line.len() > limit.bytes {
            if kept == 0 {
                return &text[text.ceil_char_boundary(text.len() - limit.bytes)..];
            }
            break;
        }
        kept += line.len();
    }
    &text[text.len() - kept..]
}

/// What a panic said.
pub fn describe_panic(payload: &(dyn std::any::Any + Send)) -> String {
    let said = payload.downcast_ref::<String>().map(String::as_str);
    let said = said.or(payload.downcast_ref::<&str>().copied());
    format!("panicked: {}", said.unwrap_or("no message"))
}

/// All of `raw`, cleaned.
pub fn clean(raw: &[u8]) -> String {
    match str::from_utf8(raw) {
        Ok(plain) if raw.iter().all(|byte| matches!(byte, b' '..=b'~')) => plain.into(),
        _ => Screen::showing(raw, usize::MAX).into_text(),
    }
}

/// The cleaned start of `text`, in at most `max_bytes`.
pub fn message(text: &str, max_bytes: usize) -> String {
    let start = &text[..text.floor_char_boundary(max_bytes.saturating_mul(8))];
    shorten(clean(start.as_bytes()).trim_end(), max_bytes)
}

/// The cleaned start of `text` on one line, in at most `max_bytes`.
pub fn one_line(text: &str, max_bytes: usize) -> String {
    let words = message(text, max_bytes.saturating_mul(4));
    shorten(&words.split_whitespace().collect::<Vec<_>>().join(" "), max_bytes)
}

/// `text` as it is, or else its start and an ellipsis, in at most `max_bytes`.
pub fn shorten(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let Some(room) = max_bytes.checked_sub('…'.len_utf8()) else { return String::new() };
    format!("{}…", &text[..text.floor_char_boundary(room)])
}

/// An error, and what its causes add to it.
pub fn with_causes(error: &dyn Error) -> String {
    let causes = std::iter::successors(error.source(), |&error| error.source());
    causes.map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}

/// Just enough of a terminal to collapse redraws: endless width, and a cursor that can go back.
struct Screen {
    lines: VecDeque<Vec<char>>,
    row: usize,
    column: usize,
    max_lines: usize,
    scrolled: bool,
}

impl Screen {
    /// How far the cursor can jump past a line's end, so a few bytes cannot ask for a huge line.
    const WIDTH: usize = 256;

    fn showing(raw: &[u8], max_lines: usize) -> Self {
        let lines = VecDeque::from([Vec::new()]);
        let mut screen = Self { lines, row: 0, column: 0, max_lines, scrolled: false };
        // A parser for each line: binary output can open an escape string and never close it,
        // which would swallow all that follows.
        for line in String::from_utf8_lossy(raw).split_inclusive('\n') {
            let content = line.strip_suffix('\n');
            vte::Parser::new().advance(&mut screen, content.unwrap_or(line).as_bytes());
            if content.is_some() {
                screen.line_feed();
            }
        }
        screen
    }

    fn line_feed(&mut self) {
        self.column = 0;
        if self.row + 1 == self.lines.len() {
            self.lines.push_back(Vec::new());
        }
        if self.lines.len() > self.max_lines {
            self.lines.pop_front();
            self.scrolled = true;
        } else {
            self.row += 1;
        }
    }

    fn jump_to(&mut self, column: usize) {
        self.column = column.min(self.lines[self.row].len().max(Self::WIDTH));
    }

    fn into_text(self) -> String {
        let lines: Vec<String> = self.lines.iter().map(String::from_iter).collect();
        lines.join("\n")
    }
}

impl vte::Perform for Screen {
    fn print(&mut self, character: char) {
        if character.is_control() && character != '\t' {
            return;
        }
        let line = &mut self.lines[self.row];
        if line.len() <= self.column {
            line.resize(self.column + 1, ' ');
        }
        line[self.column] = character;
        self.column += 1;
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.column = 0,
            b'\t' => self.print('\t'),
            0x08 => self.column = self.column.saturating_sub(1),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &vte::Params, _: &[u8], _: bool, action: char) {
        let argument =
            params.iter().next().and_then(|param| param.first()).map_or(0, |&n| n.into());
        let count = usize::max(argument, 1);
        match action {
            'A' | 'F' => self.row = self.row.saturating_sub(count),
            'B' | 'E' => self.row = (self.row + count).min(self.lines.len() - 1),
            'C' => self.jump_to(self.column + count),
            'D' => self.column = self.column.saturating_sub(count),
            'G' => self.jump_to(count - 1),
            'K' if argument == 0 => self.lines[self.row].truncate(self.column),
            'K' if argument == 1 => {
                self.lines[self.row].iter_mut().take(self.column + 1).for_each(|cell| *cell = ' ')
            }
            'K' => self.lines[self.row].clear(),
            // Clearing the whole screen is ignored: what it hides is still the job's output.
            'J' if argument == 0 => {
                self.lines[self.row].truncate(self.column);
                self.lines.truncate(self.row + 1);
            }
            _ => {}
        }
        match action {
            'E' | 'F' => self.column = 0,
            'A' | 'B' | 'K' => self.jump_to(self.column),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_cleaned_as_a_screen_would_show_it() {
        let cases: [(&[u8], &str); 8] = [
            (b"plain\ttext\n", "plain\ttext\n"),
            (b"a\0b\xff\n", "ab\u{fffd}\n"),
            (b"dos\r\nlines\r\n", "dos\nlines\n"),
            (b"\x1b[31mred\x1b[0m \x1b]0;title\x07done", "red done"),
            (b"10%\r20%\r100%\nDONE", "100%\nDONE"),
            (b"long frame\r\x1b[Kshort", "short"),
            (b"a 1\nb 1\n\x1b[2Aa 2\nb 2\n", "a 2\nb 2\n"),
            (b"\x1bPnever closed\nerror: real\n", "\nerror: real\n"),
        ];
        for (raw, expected) in cases {
            assert_eq!(clean(raw), expected);
        }
    }

    #[test]
    fn a_cut_text_says_so_and_stays_within_its_limit() {
        let text: String = (1..=5000).map(|n| format!("{n}\n")).collect();
        let bounded = Cleaned::from_text(&text).bounded(Limit::RESULT, "/log");
        assert!(bounded.starts_with(
            "[Earlier output is cut; the last 1999 lines follow. The rest is in /log]\n3002\n"
        ));
        assert!(bounded.ends_with("5000\n") && Limit::RESULT.admits(&bounded));
    }

    #[test]
    fn a_long_redrawn_line_does_not_push_out_what_came_before() {
        let text = format!("first\n{}\n", "\r50%".repeat(100_000));
        assert_eq!(Cleaned::from_text(&text).bounded(Limit::RESULT, "/log"), "first\n50%\n");
    }

    #[test]
    fn a_text_exactly_at_its_limit_is_whole() {
        let text = "x\n".repeat(Limit::RESULT.lines);
        assert_eq!(Cleaned::from_text(&text).bounded(Limit::RESULT, "/log"), text);
    }

    #[test]
    fn one_endless_line_keeps_its_end() {
        let bounded =
            Cleaned::from_text(&("é".repeat(100_000) + "END")).bounded(Limit::NOTICE, "/log");
        assert!(bounded.ends_with("éEND") && Limit::NOTICE.admits(&bounded));
    }

    #[test]
    fn a_title_is_one_short_line() {
        assert_eq!(one_line("make \\\n  \x1b[1mtest", 80), "make \\ test");
        assert_eq!(one_line("abcdefghijk", 8), "abcde…");
    }
}
