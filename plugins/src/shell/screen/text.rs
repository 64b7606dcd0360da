//! Reads the screen as text.

use super::Screen;

pub(super) const LEFT: &str = "[The full screen, as the program left it:]\n";

impl Screen {
    /// What follows the scrolled text: the main screen, and then the alternate one.
    pub(in crate::shell) fn text(&self) -> String {
        let mut main = self.main_text();
        // The empty rows above a cursor that is parked at the bottom would fill a short tail.
        main.truncate(main.trim_end_matches('\n').len() + usize::from(main.ends_with('\n')));
        let full = match (self.is_alternate(), &self.last_frame) {
            (true, _) => self.frame(),
            (false, frame) if frame.is_empty() => return main,
            (false, frame) => format!("{LEFT}{frame}"),
        };
        match main.trim_end() {
            "" => full,
            main => format!("{main}\n{full}"),
        }
    }

    /// The cursor's whole line, including the rows that it wraps over.
    pub(super) fn cursor_line(&self) -> String {
        let (screen, cursor) = (self.grid.terminal.screen(), self.grid.terminal.cursor());
        let wraps =
            |row| !self.is_alternate() && screen.row(row).is_some_and(|it| it.wraps_to_next());
        let first = (0..cursor.row).rfind(|&row| !wraps(row)).map_or(0, |row| row + 1);
        let mut line = String::new();
        if first == 0 && !self.is_alternate() {
            line += &self.top_line;
        }
        for (index, row) in screen.visible_rows().enumerate().skip(first) {
            if !wraps(index) {
                self.grid.write(row, if index == cursor.row { cursor.col } else { 0 }, &mut line);
                break;
            }
            self.grid.write(row, usize::MAX, &mut line);
        }
        line
    }

    /// The text of the main screen. It ends at the cursor, or at the last text if that comes later.
    fn main_text(&self) -> String {
        let cursor = Some(self.grid.terminal.cursor()).filter(|_| !self.is_alternate());
        let (mut text, mut end) = (String::new(), 0);
        for (index, row) in self.grid.terminal.primary_screen().visible_rows().enumerate() {
            let column = cursor.filter(|cursor| cursor.row == index).map(|cursor| cursor.col);
            let kept = if row.wraps_to_next() { usize::MAX } else { column.unwrap_or(0) };
            let start = text.len();
            self.grid.write(row, kept, &mut text);
            if column.is_some() || text.len() > start {
                end = text.len();
            }
            if !row.wraps_to_next() {
                text.push('\n');
            }
        }
        text.truncate(end);
        text
    }

    /// The alternate screen, row by row. A program lays that screen out itself, so full rows are
    /// not joined as wrapped lines.
    pub(super) fn frame(&self) -> String {
        let mut text = String::new();
        for row in self.grid.terminal.screen().visible_rows() {
            self.grid.write(row, 0, &mut text);
            text.push('\n');
        }
        match text.trim_matches('\n') {
            "" => String::new(),
            _ => format!("{}\n", text.trim_end()),
        }
    }
}
