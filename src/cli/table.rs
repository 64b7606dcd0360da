//! Aligned columns, fitted to the terminal and coloured only there.

use std::io;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use outlast_protocol::{JobState, text};
use unicode_truncate::UnicodeTruncateStr as _;
use unicode_width::UnicodeWidthStr as _;

const GAP: usize = 2;
/// Fitting leaves a column at least this wide, which is enough for an id.
const NARROWEST: usize = 16;

/// Text that cannot break its line or reach the terminal with an escape of its own.
pub(super) struct Cell {
    text: String,
    style: Style,
    keeps_end: bool,
}

impl Cell {
    pub(super) fn new(text: &str, style: Style) -> Self {
        Self { text: text::one_line(text, 4096), style, keeps_end: false }
    }

    /// If the cell does not fit, its start is cut off instead of its end, which suits a path.
    pub(super) fn keeping_its_end(self) -> Self {
        Self { keeps_end: true, ..self }
    }

    fn fitted(&self, width: usize) -> String {
        match self.text.width() <= width {
            true => self.text.clone(),
            false if self.keeps_end => {
                format!("…{}", self.text.unicode_truncate_start(width - 1).0)
            }
            false => format!("{}…", self.text.unicode_truncate(width - 1).0),
        }
    }
}

pub(super) fn state_style(state: JobState) -> Style {
    match state {
        JobState::Running => AnsiColor::Cyan.on_default(),
        JobState::Waiting => AnsiColor::Yellow.on_default().bold(),
        JobState::Succeeded => AnsiColor::Green.on_default(),
        JobState::Stopping | JobState::Cancelled => Style::new().dimmed(),
        _ => AnsiColor::Red.on_default().bold(),
    }
}

/// `text` in `style`, if stdout is a terminal whose user wants colour.
pub(super) fn paint(text: &str, style: Style) -> String {
    match AutoStream::choice(&io::stdout()) {
        ColorChoice::Never => text.into(),
        _ => format!("{style}{text}{style:#}"),
    }
}

pub(super) fn terminal_width() -> Option<usize> {
    outlast_system::console::columns(outlast_system::Out::Stdout).map(Into::into)
}

/// The width of each column, with nothing cut.
fn widths(rows: &[Vec<Cell>]) -> Vec<usize> {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.text.width()).max().unwrap_or(0)
    };
    (0..rows.first().map_or(0, Vec::len)).map(width).collect()
}

/// Whether [`layout`] can fit the rows in `limit`.
pub(super) fn fits(rows: &[Vec<Cell>], limit: usize) -> bool {
    widths(rows).into_iter().map(|width| width.min(NARROWEST) + GAP).sum::<usize>() <= limit + GAP
}

/// Lays the rows out. To fit in `limit`, the widest columns are cut first.
pub(super) fn layout(rows: &[Vec<Cell>], limit: Option<usize>) -> String {
    let mut widths = widths(rows);
    let whole = widths.iter().map(|width| width + GAP).sum::<usize>().saturating_sub(GAP);
    for _ in limit.unwrap_or(whole)..whole {
        match widths.iter_mut().max() {
            Some(widest) if *widest > NARROWEST => *widest -= 1,
            _ => break,
        }
    }
    let line = |row: &Vec<Cell>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| {
            let text = cell.fitted(width);
            let padding = " ".repeat((width + GAP).saturating_sub(text.width()));
            if text.is_empty() { padding } else { paint(&text, cell.style) + &padding }
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
