//! What a program asks of its terminal, and what a plain xterm would reply.

use avt::Terminal;

const ESCAPE: char = '\x1b';
/// No query is longer.
const LONGEST: usize = 24;
/// The height and width of a cell, in pixels.
const CELL: (usize, usize) = (16, 8);

/// Finds where escape sequences end, even if they are split between reads.
#[derive(Default)]
pub(super) struct Sequences {
    unfinished: String,
}

impl Sequences {
    /// The first sequence that ends in `text`, without its escape, and the length of `text` up to there.
    pub(super) fn next_in(&mut self, text: &str) -> Option<(String, usize)> {
        let start = if self.unfinished.is_empty() { text.find(ESCAPE)? } else { 0 };
        for (at, character) in text[start..].char_indices() {
            let is_string = self.unfinished.starts_with("\x1b]");
            if self.unfinished.len() > LONGEST || character == ESCAPE && !is_string {
                self.unfinished.clear();
            }
            if character != ESCAPE && self.unfinished.is_empty() {
                continue;
            }
            self.unfinished.push(character);
            let is_whole = match self.unfinished.as_bytes() {
                [_, b'[', .., last] => (b'@'..=b'~').contains(last),
                [_, b']', .., 0x07] | [_, b']', .., 0x1b, _] => true,
                [_, second] => !b"[]".contains(second),
                _ => false,
            };
            if is_whole {
                let sequence = self.unfinished.split_off(1);
                self.unfinished.clear();
                return Some((sequence, start + at + character.len_utf8()));
            }
        }
        None
    }
}

/// The reply to a sequence, without its escape, if it is a query. Programs expect silence on the
/// features that a terminal lacks, so those get none.
pub(super) fn reply(sequence: &str, terminal: &Terminal) -> Option<String> {
    let ((columns, rows), cursor) = (terminal.size(), terminal.cursor());
    let (row, column) = (cursor.row + 1, (cursor.col + 1).min(columns));
    Some(match sequence {
        "[5n" => "[0n".into(),
        "[6n" => format!("[{row};{column}R"),
        "[?6n" => format!("[?{row};{column};1R"),
        "[c" | "[0c" | "Z" => "[?1;2c".into(),
        "[>c" | "[>0c" => "[>0;0;0c".into(),
        "[>q" | "[>0q" => "P>|outlast\x1b\\".into(),
        "[14t" => format!("[4;{};{}t", rows * CELL.0, columns * CELL.1),
        "[16t" => format!("[6;{};{}t", CELL.0, CELL.1),
        "[18t" => format!("[8;{rows};{columns}t"),
        "[19t" => format!("[9;{rows};{columns}t"),
        _ => return mode(sequence).or_else(|| colour(sequence)),
    })
}

/// Answers a query about a mode with "not recognised", so that the program does without it.
fn mode(sequence: &str) -> Option<String> {
    let mode = sequence.strip_prefix('[')?.strip_suffix("$p")?;
    mode.trim_start_matches('?').parse::<u16>().ok().map(|_| format!("[{mode};0$y"))
}

/// White on black.
fn colour(sequence: &str) -> Option<String> {
    let (which, end) = sequence.strip_prefix(']')?.split_once(";?")?;
    let level = match which {
        "10" | "12" => "ffff",
        "11" => "0000",
        _ => return None,
    };
    matches!(end, "\x07" | "\x1b\\").then(|| format!("]{which};rgb:{level}/{level}/{level}{end}"))
}
