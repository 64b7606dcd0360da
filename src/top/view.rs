//! Drawing the state. Text from a job or a user is cleaned before it reaches a cell.

use std::{path::Path, time::Duration};

use outlast::{Job, JobState, Timestamp};
use outlast_protocol::{
    text::{self, one_line},
    units::format_duration,
};
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::{Style, Stylize as _},
    text::{Line, Span, Text},
    widgets::{Block, Borders, Row, Table, TableState},
};
use unicode_truncate::UnicodeTruncateStr as _;

use super::state::{Mode, Recipient, Scope, State, has_failed, is_held};
use crate::cli::output::ago;

/// More bytes than any cell can show.
const CELL: usize = 1024;
const POINTER: &str = "> ";
const KEYS: [(&str, &str); 10] = [
    ("↑↓", "job"),
    ("PgUp/Dn", "output"),
    ("/", "search"),
    ("d", "detach"),
    ("a", "answer"),
    ("c", "cancel"),
    ("r", "restart"),
    ("p", "project"),
    ("s", "sessions"),
    ("q", "quit"),
];

/// Also notes in `state` how far the output can scroll, which depends on the screen.
pub(super) fn draw(frame: &mut Frame, state: &mut State, now: Timestamp) {
    let rows = state.rows();
    let footer = footer(state, frame.area().width);
    let table_height = (rows.len() + 1).min(usize::from(frame.area().height / 2).max(2));
    let heights = [Length(1), Length(table_height as u16), Fill(1), Length(footer.height() as u16)];
    let [top, table, detail, bottom] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(header(state, &rows), top);
    draw_table(frame, table, state, &rows, now);
    draw_detail(frame, detail, state, now);
    frame.render_widget(footer, bottom);
}

fn header(state: &State, rows: &[(usize, &Job)]) -> Line<'static> {
    let count = |holds: fn(&Job) -> bool| rows.iter().filter(|(_, job)| holds(job)).count();
    let counts = [
        (count(|job| !job.state.is_final() && !is_held(job)), "active", Style::new().cyan()),
        (count(is_held), "waiting", Style::new().dim()),
        (count(|job| !job.questions.is_empty()), "asking", Style::new().yellow().bold()),
        (count(has_failed), "failed", Style::new().red().bold()),
    ];
    let project = state.project.as_ref().and_then(|root| root.file_name()).unwrap_or_default();
    let scope = match state.scope {
        Scope::Session => state.session.to_string(),
        Scope::Project => format!("project {}", project.display()),
        Scope::AllSessions => "all sessions".into(),
    };
    let mut line =
        Line::from_iter(["outlast".bold(), format!("  {}", one_line(&scope, 36)).into()]);
    for (count, word, style) in counts.into_iter().filter(|(count, ..)| *count > 0) {
        line.push_span(Span::styled(format!("  {count} {word}"), style));
    }
    if let Some(pattern) = &state.pattern {
        line.push_span(format!("  /{}", one_line(pattern, CELL)).magenta().bold());
        line.push_span("  Esc clears".dim());
    }
    line
}

fn draw_table(
    frame: &mut Frame,
    area: Rect,
    state: &State,
    rows: &[(usize, &Job)],
    now: Timestamp,
) {
    // A narrow screen gets the start of an id, which the other verbs accept.
    let id_width = if area.width < 100 { 8 } else { 16 };
    let columns = [
        ("SESSION", Length(id_width + 2)),
        ("ID", Length(id_width)),
        ("STATE", Length(13)),
        ("  TIME", Length(6)),
        ("JOB", Fill(1)),
        ("PROGRESS", Fill(1)),
    ];
    let first = usize::from(state.scope == Scope::Session);
    let (heads, widths): (Vec<_>, Vec<_>) = columns.into_iter().skip(first).unzip();
    let room = Rect { width: area.width.saturating_sub(POINTER.len() as u16), ..area };
    let rooms = Layout::horizontal(&widths).spacing(1).split(room);
    let cells = |&(depth, job): &(usize, &Job)| {
        let cells = row(depth, job, id_width, now).into_iter().skip(first).zip(rooms.iter());
        Row::new(cells.map(|(cell, room)| clip(cell, room.width)))
    };
    let table = Table::new(rows.iter().map(cells), rooms.iter().map(|room| room.width))
        .header(Row::new(heads).dim())
        .highlight_symbol(POINTER)
        .row_highlight_style(Style::new().bold());
    let selected = rows.iter().position(|(_, job)| Some(job.id) == state.selected);
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(selected));
}

fn row(depth: usize, job: &Job, id_width: u16, now: Timestamp) -> [Span<'static>; 6] {
    let (sign, style) = match job.state {
        _ if has_failed(job) => ('✗', Style::new().red().bold()),
        _ if !job.questions.is_empty() => ('?', Style::new().yellow().bold()),
        _ if is_held(job) => ('○', Style::new().dim()),
        JobState::Succeeded => ('✓', Style::new().green()),
        JobState::Running => ('●', Style::new().cyan()),
        JobState::Waiting | JobState::Stopping => ('●', Style::new().yellow()),
        _ => ('-', Style::new().dim()),
    };
    let standing = match job.state {
        JobState::Running if !job.background && job.parent.is_none() => "foreground".into(),
        JobState::Running if job.ready => "ready".into(),
        state => state.to_string(),
    };
    let elapsed = match job.ended_at {
        Some(_) => job.elapsed(),
        None => Duration::from_secs(now.since(job.started_at).as_secs()),
    };
    let elapsed = if elapsed.is_zero() { "0s".into() } else { format_duration(elapsed) };
    let branch = depth.checked_sub(1).map_or(String::new(), |above| "  ".repeat(above) + "└ ");
    let name = job.name.as_ref().map_or(String::new(), |name| format!("{name}: "));
    let stands_out = has_failed(job) || !job.questions.is_empty();
    let emphasis = if stands_out { style.not_bold() } else { Style::new() };
    [
        one_line(job.session.as_str(), CELL).into(),
        format!("{:.*}", usize::from(id_width), job.id.to_string()).into(),
        Span::styled(format!("{sign} {standing}"), style),
        format!("{elapsed:>6}").into(),
        Span::styled(branch + &one_line(&(name + &job.title), CELL), emphasis),
        Span::styled(one_line(&progress(job), CELL), emphasis),
    ]
}

/// Marks a cell that does not fit, so that a cut number is not read as a whole one.
fn clip(cell: Span<'static>, width: u16) -> Span<'static> {
    if cell.width() <= width.into() {
        return cell;
    }
    let start = cell.content.unicode_truncate(width.saturating_sub(1).into()).0;
    Span::styled(format!("{start}…"), cell.style)
}

/// The most pressing thing to say of a job.
fn progress(job: &Job) -> String {
    let failure = job.exit_code.filter(|_| job.state == JobState::Failed);
    (job.questions.first().map(|question| question.prompt.clone()))
        .or_else(|| job.error.clone().filter(|_| !job.state.is_final()))
        .or_else(|| {
            // The place comes first, since the end of a cell may be cut.
            let what = job.waits_for.as_ref()?;
            Some(match what.place.zip(what.queue.as_ref()) {
                Some((place, queue)) => format!("place {place} in {queue}"),
                None => format!("for {what}"),
            })
        })
        .or_else(|| job.progress.as_ref().map(ToString::to_string))
        .or_else(|| failure.map(|code| format!("exit code {code}")))
        .or_else(|| job.error.clone())
        .or_else(|| job.leftovers.first().map(|left| format!("left running: {}", left.command)))
        .unwrap_or_default()
}

fn draw_detail(frame: &mut Frame, area: Rect, state: &mut State, now: Timestamp) {
    let rule = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
    let inside = rule.inner(area);
    let Some(job) = state.job() else {
        let hint = match state.listed {
            true if state.has_others_in_project() => {
                "No jobs in this session. `p` shows the project's."
            }
            true => "No jobs to show. Start one with `outlast start -- CMD`.",
            false => "Waiting for the daemon.",
        };
        frame.render_widget(rule, area);
        return frame.render_widget(hint, inside);
    };
    let title = format!("─ {} {} ", job.id, one_line(&job.title, CELL));
    let notes = notes(job, state.project.as_deref(), inside.width, now);
    let heights = [Length(notes.height().min(inside.height.into()) as u16), Fill(1)];
    let [above, below] = Layout::vertical(heights).areas(inside);

    let output = fold(&state.output, inside.width);
    state.page = below.height.into();
    let last_page = output.len().saturating_sub(state.page);
    state.scrolled = state.scrolled.min(last_page);
    let shown = output.into_iter().skip(last_page - state.scrolled).take(state.page);
    let mut rule = rule.title(title);
    if state.scrolled > 0 {
        rule = rule.title(Line::from(format!(" {} lines below ", state.scrolled)).right_aligned());
    }
    frame.render_widget(rule, area);
    frame.render_widget(notes, above);
    frame.render_widget(Text::from_iter(shown), below);
}

/// What goes above the output: where the job runs, and its questions or how and when it ended.
fn notes(job: &Job, project: Option<&Path>, width: u16, now: Timestamp) -> Text<'static> {
    let mut notes = Text::default();
    let mut add = |note: &str, style: Style| {
        let lines = fold(&text::clean(note.as_bytes()), width);
        notes.extend(lines.into_iter().map(|line| Line::styled(line, style)));
    };
    if let Some(remote) = &job.remote {
        add(&format!("On {remote}"), Style::new().dim());
    } else if let Some(cwd) = job.cwd.as_deref().filter(|&cwd| Some(cwd) != project) {
        add(&format!("In {}", cwd.display()), Style::new().dim());
    }
    for question in &job.questions {
        add(&format!("? {}", question.prompt), Style::new().yellow().bold());
        if let Some(schema) = &question.schema {
            add(&format!("  Schema: {schema}"), Style::new().yellow());
        }
    }
    if let Some(what) = job.waits_for.as_ref().filter(|_| is_held(job)) {
        add(&format!("It waits for {what}."), Style::new().dim());
    }
    if let Some(at) = job.ended_at {
        let style = if has_failed(job) { Style::new().red().bold() } else { Style::new().dim() };
        add(&format!("It {}. It ended {}.", job.summary(), ago(at, now)), style);
    }
    notes
}

fn footer(state: &State, width: u16) -> Text<'static> {
    let (outcome, style) = match &state.outcome {
        Some(Ok(said)) => (one_line(said, CELL), Style::new().green()),
        Some(Err(error)) => (one_line(&format!("{error:#}"), CELL), Style::new().red().bold()),
        None => Default::default(),
    };
    let mut footer =
        Text::from_iter(fold(&outcome, width).into_iter().map(|line| Line::styled(line, style)));
    let keys: &[_] = match &state.mode {
        Mode::Browse => &KEYS,
        Mode::ConfirmCancel(job) => {
            footer.push_line(format!("Cancel {job} and all that it started?").red().bold());
            &[("y", "cancel it"), ("n", "leave it")]
        }
        Mode::ConfirmRestart(job) => {
            footer.push_line(format!("Stop {job} if it runs, and start it again?").yellow().bold());
            &[("y", "restart it"), ("n", "leave it")]
        }
        Mode::Permit(question) => {
            footer.push_line(format!("Allow {question}?").yellow().bold());
            &[("y", "allow"), ("n", "deny"), ("Esc", "back")]
        }
        Mode::Type(Recipient::Question(_), line) => {
            footer.extend(typed("Answer (allow, deny or JSON)", line, width));
            &[("Enter", "answer"), ("Esc", "back")]
        }
        Mode::Type(Recipient::Stdin(job), line) => {
            footer.extend(typed(&format!("To the stdin of {job}"), line, width));
            &[("Enter", "send"), ("Ctrl-D", "close stdin"), ("Esc", "back")]
        }
        Mode::Type(Recipient::Search, line) => {
            footer.extend(typed("Show the lines that match", line, width));
            &[("Enter", "search"), ("Esc", "back")]
        }
    };
    let mut line = Line::default();
    for &(key, does) in keys {
        let hint = Line::from_iter([key.bold(), format!(" {does}  ").dim()]);
        if line.width() > 0 && line.width() + hint.width() > usize::from(width) + 2 {
            footer.push_line(std::mem::take(&mut line));
        }
        line.extend(hint);
    }
    footer.push_line(line);
    footer
}

/// The last few lines of a prompt and what has been typed at it.
fn typed(prompt: &str, line: &str, width: u16) -> Vec<String> {
    let mut lines = fold(&format!("{prompt}: {}█", text::clean(line.as_bytes())), width);
    lines.split_off(lines.len().saturating_sub(4))
}

/// Breaks cleaned text into lines that fit, as a terminal would.
fn fold(text: &str, width: u16) -> Vec<String> {
    let mut lines = Vec::new();
    for whole in text.lines() {
        let (mut line, mut column) = (String::new(), 0);
        for character in whole.chars() {
            let piece =
                if character == '\t' { " ".repeat(8 - column % 8) } else { character.into() };
            let piece_width = Span::raw(&piece).width();
            if column + piece_width > width.into() {
                lines.push(std::mem::take(&mut line));
                column = 0;
            }
            line += &piece;
            column += piece_width;
        }
        lines.push(line);
    }
    lines
}
