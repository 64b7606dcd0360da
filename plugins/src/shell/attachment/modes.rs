//! The modes that a program has switched its terminal to, as its output shows them.

use std::collections::BTreeMap;

const ESCAPE: u8 = 0x1b;
/// The longest sequence that sets a mode.
const LONGEST: usize = 64;

const APPLICATION_CURSOR: u16 = 1;
const OTHER_SCREEN: [u16; 3] = [47, 1047, 1049];
/// Wrapping, and a visible cursor.
const ON_AT_FIRST: [u16; 2] = [7, 25];
/// Reports of the mouse, the focus and a paste.
const REPORTS: [u16; 9] = [9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 2004];

/// What differs from a fresh terminal.
#[derive(Debug, Default)]
pub struct Modes {
    /// For each mode, the sequence that changed it and the one that changes it back.
    changed: BTreeMap<Mode, (String, String)>,
    /// An escape sequence whose end has yet to come.
    unfinished: Vec<u8>,
}

/// In the order in which they are set. Some terminals keep a keyboard mode for each screen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Private(u16),
    Keypad,
    XtermKeys,
    KittyKeys,
}

impl Modes {
    /// Takes note of some output.
    pub fn read(&mut self, output: &[u8]) {
        for &byte in output {
            if byte == ESCAPE || self.unfinished.len() > LONGEST {
                self.unfinished.clear();
            }
            if byte == ESCAPE || !self.unfinished.is_empty() {
                self.unfinished.push(byte);
            }
            let is_whole = match self.unfinished[..] {
                [_, b'[', .., last] => (b'@'..=b'~').contains(&last),
                [_, second] => second != b'[',
                _ => false,
            };
            if is_whole {
                let sequence = std::mem::take(&mut self.unfinished);
                self.note(&String::from_utf8_lossy(&sequence[1..]));
            }
        }
    }

    fn note(&mut self, sequence: &str) {
        let between = |start, end| sequence.strip_prefix(start)?.strip_suffix(end);
        if let Some(numbers) = between("[?", 'h').or(between("[?", 'l')) {
            let is_on = sequence.ends_with('h');
            numbers.split(';').flat_map(str::parse).for_each(|it| self.switch(it, is_on));
        } else if let Some(level) = between("[>4", 'm') {
            self.set(Mode::XtermKeys, matches!(level, ";1" | ";2"), sequence, "[>4m");
        } else if between("[>", 'u').or(between("[<", 'u')).is_some() {
            self.set(Mode::KittyKeys, sequence.starts_with("[>"), sequence, "[<u");
        } else if let "=" | ">" = sequence {
            self.set(Mode::Keypad, sequence == "=", "=", ">");
        } else if sequence == "c" {
            self.changed.clear();
        }
    }

    fn switch(&mut self, number: u16, is_on: bool) {
        let (mode, on, off) =
            (Mode::Private(number), format!("[?{number}h"), format!("[?{number}l"));
        if ON_AT_FIRST.contains(&number) {
            self.set(mode, !is_on, &off, &on);
        } else if OTHER_SCREEN.contains(&number) {
            // A full-screen program may have left a scrolling region and colours.
            self.set(mode, is_on, &on, &format!("[r\x1b[m\x1b{off}"));
        } else if number == APPLICATION_CURSOR || REPORTS.contains(&number) {
            self.set(mode, is_on, &on, &off);
        }
    }

    fn set(&mut self, mode: Mode, is_changed: bool, change: &str, undo: &str) {
        if is_changed {
            self.changed.insert(mode, (format!("\x1b{change}"), format!("\x1b{undo}")));
        } else {
            self.changed.remove(&mode);
        }
    }

    /// The escape sequences that put a fresh terminal in these modes.
    pub fn redo(&self) -> String {
        self.changed.values().map(|(change, _)| change.as_str()).collect()
    }

    /// The escape sequences that take a terminal out of these modes.
    pub fn undo(&self) -> String {
        self.changed.values().rev().map(|(_, undo)| undo.as_str()).collect()
    }

    /// Whether the program draws on a screen of its own, as an editor does.
    pub fn is_full_screen(&self) -> bool {
        OTHER_SCREEN.iter().any(|&number| self.changed.contains_key(&Mode::Private(number)))
    }

    /// Whether the arrows, Home and End start with `ESC O`, and not with `ESC [`.
    pub(in crate::shell) fn has_application_cursor(&self) -> bool {
        self.changed.contains_key(&Mode::Private(APPLICATION_CURSOR))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_are_seen_across_reads_and_forgotten_when_the_program_resets_them() {
        let mut modes = Modes::default();
        for byte in b"\x1b[31mred\x1b[?1049h\x1b[?1;2004h\x1b=\x1b[?25l\x1b[>4;2m[?1000h" {
            modes.read(&[*byte]);
        }
        assert!(modes.is_full_screen() && modes.has_application_cursor());
        assert_eq!(modes.redo(), "\x1b[?1h\x1b[?25l\x1b[?1049h\x1b[?2004h\x1b=\x1b[>4;2m");
        modes.read(modes.undo().as_bytes());
        assert_eq!(modes.undo(), "");
    }
}
