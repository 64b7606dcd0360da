//! The characters on a terminal, without their colours.
//!
//! The emulator holds one character in a cell, and would give a combining mark, such as an accent,
//! a cell of its own. Nobody reads a cell's colour, so we store there an index into `Grid::marks`,
//! which holds the marks that follow the cell's character.

use avt::{Color, Observation, Observer, Operation, Row, Terminal, ansi::Function};
use unicode_width::UnicodeWidthChar as _;

use crate::shell::attachment::Size;

/// Fills the last cell of a row when a wide character does not fit there, so that no blank is read.
const FILLER: char = '\u{10fffd}';
/// The most rows or columns. It bounds the memory that a resize can take.
const LARGEST: u16 = 1000;
const MAX_MARKS: usize = 32;

pub(super) struct Grid {
    pub(super) terminal: Terminal,
    marks: Vec<String>,
    /// The text of the rows that have scrolled off the top, until it is taken.
    pub(super) scrolled: String,
}

impl Grid {
    pub(super) fn new() -> Self {
        let Size { rows, columns } = Size::DEFAULT;
        let terminal = Terminal::new(columns.into(), rows.into()).expect("the size is not zero");
        Self { terminal, marks: Vec::new(), scrolled: String::new() }
    }

    pub(super) fn resize(&mut self, Size { rows, columns }: Size) {
        let [rows, cols] = [rows, columns].map(|it| it.clamp(2, LARGEST).into());
        self.apply(Operation::Resize { cols, rows });
    }

    pub(super) fn execute(&mut self, function: Function) {
        match function {
            Function::Sgr(_) | Function::Osc(_) => {}
            Function::Print(text) if !text.is_ascii() => self.print(&text),
            function => self.apply(function.into()),
        }
    }

    fn apply(&mut self, operation: Operation) {
        self.terminal.execute_with(operation, Scrolling(&self.marks, &mut self.scrolled));
    }

    fn print(&mut self, mut text: &str) {
        while let Some(first) = text.chars().next() {
            let (base, rest) = text.split_at(first.len_utf8());
            text = rest.trim_start_matches(|it: char| it.width() == Some(0));
            let marks = &rest[..rest.len() - text.len()];
            if first.width() == Some(2) && self.terminal.cursor().col + 1 == self.terminal.size().0
            {
                self.apply(Function::Print(FILLER.to_string().into()).into());
            }
            if let Some(number) = self.number_of(marks) {
                let marked = format!("\x1b[38;5;{number}m{base}\x1b[m");
                self.terminal.feed_with(marked, Scrolling(&self.marks, &mut self.scrolled));
            } else {
                for part in [base, marks].into_iter().filter(|part| !part.is_empty()) {
                    self.apply(Function::Print(part.into()).into());
                }
            }
        }
    }

    /// `None` if there are no marks, or no room for them.
    fn number_of(&mut self, marks: &str) -> Option<u8> {
        if marks.is_empty() || marks.len() > MAX_MARKS {
            return None;
        }
        let known = self.marks.iter().position(|it| it == marks);
        let number = known.unwrap_or(self.marks.len()).try_into().ok()?;
        self.marks.extend(known.is_none().then(|| marks.into()));
        Some(number)
    }

    /// Adds a row's text to `text`, with no blanks at its end but those left of `column`.
    pub(super) fn write(&self, row: &Row, column: usize, text: &mut String) {
        write(&self.marks, row, column, text);
    }
}

fn write(marks: &[String], row: &Row, column: usize, text: &mut String) {
    let used = row.cells().iter().rposition(|cell| cell.char() != ' ').map_or(0, |last| last + 1);
    for cell in row.cells().iter().take(used.max(column)) {
        if cell.width() > 0 && cell.char() != FILLER {
            text.push(cell.char());
            if let Some(Color::Indexed(number)) = cell.pen().foreground()
                && cell.char() != ' '
            {
                text.extend(marks.get(usize::from(number)).map(String::as_str));
            }
        }
    }
}

/// Collects the rows that scroll off. A line that the terminal wrapped is whole again.
struct Scrolling<'a>(&'a [String], &'a mut String);

impl Observer for Scrolling<'_> {
    type Output = ();

    fn evicted(&mut self, _: &mut Observation<'_>, row: &Row) {
        if row.wraps_to_next() {
            write(self.0, row, usize::MAX, self.1);
        } else {
            write(self.0, row, 0, self.1);
            self.1.push('\n');
        }
    }

    fn end(&mut self, _: &mut Observation<'_>) {}
}
