//! What a person would see on a job's terminal, as text. It has no I/O.

mod grid;
mod queries;
#[cfg(test)]
mod tests;
mod text;

use std::{fmt, mem};

use avt::{
    Parser, ScreenKind,
    ansi::{DecMode, EdScope, ElScope, Function},
};
use grid::Grid;
use queries::Sequences;

use super::attachment::Size;

/// Ends an escape sequence. Binary output can open one and never close it, which would swallow all
/// that follows, so this goes before each newline.
const CANCEL: &str = "\x18";
/// If a line is taller than the screen, this much of the part that has scrolled off is remembered.
const MAX_LINE: usize = 16 << 10;

/// A terminal with no display.
pub struct Screen {
    grid: Grid,
    parser: Parser,
    sequences: Sequences,
    /// The first bytes of a character that was split between two reads.
    split: Vec<u8>,
    /// The part of the top line that has scrolled off and been taken.
    top_line: String,
    /// The last frame of the alternate screen. It is shown until something is printed on the main one.
    last_frame: String,
    /// Where in the scrolled text the screen was wiped, if nothing has been printed since.
    wiped_at: Option<u64>,
    /// How much scrolled text has been taken.
    taken: u64,
    shown_from: u64,
    /// Whether text was printed on the cursor's line since that line was last reported.
    is_touched: bool,
    /// Whether the cursor jumped to its line, in which case no newline may ever end that line.
    has_jumped: bool,
    /// Whether the cursor has just been sent to a place by its coordinates.
    is_placed: bool,
    /// Whether a frame of the cursor's line has been reported since the cursor came to it.
    has_frame: bool,
    /// The text last reported for each row, so that a redraw of the same text is not reported
    /// again.
    reported: Vec<String>,
    news: News,
}

/// What some output did to the screen.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct News {
    /// The text that has left the screen for good. Its last line may continue in the next `News`.
    pub scrolled: String,
    /// Each line that was written or changed, as it stood when the cursor left it.
    pub lines: Vec<String>,
    /// The lines that are not blank, and each earlier version of a line that was redrawn in place.
    pub frames: Vec<String>,
    /// What a terminal would send in reply to the queries.
    pub replies: String,
}

impl fmt::Debug for Screen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Screen").field("size", &self.size()).finish_non_exhaustive()
    }
}

impl Screen {
    /// An empty screen.
    pub fn new(size: Size) -> Self {
        let mut grid = Grid::new();
        grid.resize(size);
        Self {
            grid,
            parser: Parser::new(),
            sequences: Sequences::default(),
            split: Vec::new(),
            top_line: String::new(),
            last_frame: String::new(),
            wiped_at: None,
            taken: 0,
            shown_from: 0,
            is_touched: false,
            has_jumped: false,
            is_placed: false,
            has_frame: false,
            reported: Vec::new(),
            news: News::default(),
        }
    }

    /// Takes what a program wrote.
    pub fn read(&mut self, output: &[u8]) -> News {
        let mut bytes = mem::take(&mut self.split);
        bytes.extend_from_slice(output);
        let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) {
            self.split = bytes.split_off(bytes.len() - last.len());
        }
        let text = String::from_utf8_lossy(&bytes);
        let mut rest = &*text;
        while let Some((sequence, length)) = self.sequences.next_in(rest) {
            self.draw(&rest[..length]);
            rest = &rest[length..];
            let reply = queries::reply(&sequence, &self.grid.terminal);
            self.news.replies.extend(reply.map(|reply| format!("\x1b{reply}")));
        }
        self.draw(rest);
        if self.has_jumped {
            self.report_line();
        }
        mem::take(&mut self.news)
    }

    /// The line that the cursor is on, if it is yet to be among the [`News::lines`].
    pub fn unfinished_line(&self) -> Option<String> {
        (self.is_touched || self.has_frame).then(|| self.cursor_line())
    }

    /// The line that the cursor is on, if it is yet to be among the [`News::frames`].
    pub(super) fn unfinished_frame(&self) -> Option<String> {
        self.is_touched.then(|| self.cursor_line())
    }

    pub(super) fn resize(&mut self, size: Size) -> News {
        self.grid.resize(size);
        self.take_scrolled();
        mem::take(&mut self.news)
    }

    pub(super) fn size(&self) -> Size {
        let (columns, rows) = self.grid.terminal.size();
        Size { rows: rows as u16, columns: columns as u16 }
    }

    /// How much of the scrolled text is from before the screen was last wiped.
    pub(super) fn shown_from(&self) -> u64 {
        self.shown_from
    }

    /// Whether it looks like a prompt, a menu or a full-screen program, and not like a log.
    pub(super) fn seems_to_ask(&self) -> bool {
        let (terminal, cursor) = (&self.grid.terminal, self.grid.terminal.cursor());
        let mut from_cursor = terminal.screen().visible_rows().skip(cursor.row);
        self.is_alternate()
            || !cursor.visible
            || from_cursor.any(|row| row.chars().any(|character| character != ' '))
    }

    fn is_alternate(&self) -> bool {
        self.grid.terminal.active_screen_kind() == ScreenKind::Alternate
    }

    fn draw(&mut self, text: &str) {
        for part in text.split_inclusive('\n') {
            let parts = part.strip_suffix('\n').map_or([part, "", ""], |line| [line, CANCEL, "\n"]);
            for part in parts {
                let functions: Vec<_> = self.parser.feed(part).collect();
                functions.into_iter().for_each(|function| self.execute(function));
            }
        }
    }

    fn execute(&mut self, function: Function) {
        use Function::{
            Cha, Cnl, Cpl, Cr, Cud, Cup, Cuu, Decrc, Decrst, Decset, Ed, El, Lf, Nel, Print, Ri,
            Ris, Scorc, Vpa, Vpr,
        };
        let cursor = self.grid.terminal.cursor();
        let was_placed = mem::replace(&mut self.is_placed, matches!(function, Cup(..)));
        let switches = |mode: &DecMode| {
            matches!(mode, DecMode::AltScreenBuffer | DecMode::SaveCursorAltScreenBuffer)
        };
        match &function {
            Print(text) if !text.trim_ascii().is_empty() => self.note_print(),
            Cup(row, _) | Vpa(row) if usize::from(*row).max(1) == cursor.row + 1 => {
                self.has_jumped = true;
            }
            Cup(..) | Vpa(_) | Vpr(_) | Cuu(_) | Cud(_) | Cnl(_) | Cpl(_) | Ri | Decrc | Scorc => {
                self.report_line();
                self.has_jumped = true;
            }
            Cr | Cha(0 | 1) | El(ElScope::All | ElScope::ToLeft) => self.report_frame(),
            El(_) if cursor.col == 0 => self.report_frame(),
            Lf | Nel => {
                self.report_line();
                if !self.is_alternate() && !self.has_jumped && self.cursor_line().is_empty() {
                    self.news.lines.push(String::new());
                }
                self.has_jumped = false;
            }
            Ed(EdScope::All | EdScope::ScrollAll) => return self.wipe(function),
            Ris => {
                self.wipe(Ed(EdScope::All));
                self.has_jumped = false;
            }
            // This is a wipe only if the cursor was placed in the corner. A prompt that moves up to
            // redraw itself can also get there.
            Ed(EdScope::Below) if was_placed && (cursor.row, cursor.col) == (0, 0) => {
                return self.wipe(Ed(EdScope::All));
            }
            Decset(modes) | Decrst(modes) if modes.as_slice().iter().any(switches) => {
                self.keep_frame();
                self.has_jumped = false;
            }
            _ => {}
        }
        let is_line_feed = matches!(function, Lf | Nel);
        self.grid.execute(function);
        if is_line_feed && self.grid.terminal.cursor().row == cursor.row {
            self.reported.clear();
        }
        self.take_scrolled();
    }

    fn note_print(&mut self) {
        self.is_touched = true;
        if !self.is_alternate() {
            self.last_frame.clear();
            self.shown_from = self.wiped_at.take().unwrap_or(self.shown_from);
        }
    }

    /// Erases the screen. What the main screen held joins the scrolled text, since it is still the
    /// job's output.
    fn wipe(&mut self, erase: Function) {
        self.keep_frame();
        self.grid.execute(erase);
        self.take_scrolled();
        if !self.is_alternate() {
            self.wiped_at = Some(self.taken);
        }
    }

    /// Notes what is on the screen, which is about to be wiped or left.
    fn keep_frame(&mut self) {
        self.report_line();
        self.reported.clear();
        if self.is_alternate()
            && let frame = self.frame()
            && !frame.is_empty()
        {
            self.last_frame = frame;
        }
    }

    fn take_scrolled(&mut self) {
        let scrolled = &mut self.grid.scrolled;
        if let Some(newline) = scrolled.rfind('\n') {
            self.top_line.clear();
            self.top_line += &scrolled[newline + 1..];
        } else if self.top_line.len() < MAX_LINE {
            self.top_line += scrolled;
        }
        self.taken += scrolled.len() as u64;
        self.news.scrolled += scrolled;
        scrolled.clear();
    }

    fn report_line(&mut self) {
        self.report_frame();
        if mem::take(&mut self.has_frame) {
            self.news.lines.extend(Some(self.cursor_line()).filter(|line| !line.is_empty()));
        }
    }

    fn report_frame(&mut self) {
        let Some(line) = self.unfinished_frame() else { return };
        self.is_touched = false;
        let row = self.grid.terminal.cursor().row;
        self.reported.resize(self.reported.len().max(row + 1), String::new());
        if self.reported[row] != line.trim_end() {
            self.reported[row] = line.trim_end().into();
            self.news.frames.push(line);
            self.has_frame = true;
        }
    }
}
