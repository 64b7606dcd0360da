//! `outlast logs`.

mod printer;

use std::{collections::VecDeque, time::Duration};

use anyhow::Result;
use clap::Args;
use outlast_client::{Client, LogFollower};
use outlast_plugins::shell::attachment::{Screen, Size};
use outlast_protocol::{JobId, Search, text, units::format_size};
use outlast_storage::SavedScreen;
use printer::Printer;
use unicode_width::UnicodeWidthStr as _;

use super::{Exit, remark, several};

/// How long one request waits for a match.
const POLL: Duration = Duration::from_secs(3600);

#[derive(Args)]
pub(super) struct Logs {
    /// Job ids, id prefixes or names. With several, each line is labelled [default: the session's
    /// latest job]
    #[arg(value_name = "ID")]
    jobs: Vec<String>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Args, Clone)]
struct Selection {
    /// Keep printing until the job ends
    #[arg(long, short)]
    follow: bool,
    /// Start at the last N lines
    #[arg(long, short = 'n', value_name = "N")]
    tail: Option<usize>,
    /// Print the bytes as the job wrote them, including escape sequences
    #[arg(long)]
    raw: bool,
    /// Print only the lines that match this regular expression
    #[arg(long, value_name = "RE", conflicts_with = "raw", allow_hyphen_values = true)]
    grep: Option<String>,
}

impl Logs {
    pub(super) fn run(self, client: &Client) -> Result<Exit> {
        let jobs = self.labelled_jobs(client)?;
        let is_side_by_side = self.selection.follow && jobs.len() > 1;
        let mut readers = jobs.into_iter().map(|(job, label)| {
            let (client, selection) = (client.clone(), self.selection.clone());
            move || selection.print(&client, job, label)
        });
        match is_side_by_side {
            true => several::as_they_come(readers.collect())?.collect::<Result<()>>()?,
            false => readers.try_for_each(|read| read())?,
        }
        Ok(Exit::OK)
    }

    /// Each job, with what goes before its lines: its name, or else its id.
    fn labelled_jobs(&self, client: &Client) -> Result<Vec<(JobId, String)>> {
        if self.jobs.len() < 2 {
            let job = client.resolve(self.jobs.first().map(String::as_str))?;
            return Ok(vec![(job, String::new())]);
        }
        let mut jobs = Vec::<outlast_protocol::Job>::new();
        for reference in &self.jobs {
            let job = client.show(reference)?.job;
            if jobs.iter().all(|known| known.id != job.id) {
                jobs.push(job);
            }
        }
        let label = |job: &outlast_protocol::Job| match &job.name {
            Some(name) if jobs.iter().filter(|other| other.name == job.name).count() == 1 => {
                text::one_line(name, 128)
            }
            _ => job.id.to_string(),
        };
        let labels: Vec<_> = jobs.iter().map(label).collect();
        let width = labels.iter().map(|label| label.width()).max().unwrap_or(0);
        let padded = |label: String| format!("{label}{} | ", " ".repeat(width - label.width()));
        Ok(jobs.iter().map(|job| job.id).zip(labels.into_iter().map(padded)).collect())
    }
}

impl Selection {
    fn print(&self, client: &Client, job: JobId, label: String) -> Result<()> {
        let log = client.home().job_directory(job).join("output.log");
        let saved = SavedScreen::read(&log).filter(|_| !self.raw);
        let mut printer = Printer::new(self.raw, label);
        let has_ended = || client.show(&job.to_string()).is_ok_and(|it| it.job.state.is_final());
        let reads_screen = saved.is_some() && (!self.follow || has_ended());
        let is_empty = if self.grep.is_some() || reads_screen {
            self.print_matches(client, job, &printer)?
        } else {
            printer.screen =
                saved.map(|it| Screen::new(Size { rows: it.rows, columns: it.columns }));
            self.print_log(client.log(job), &mut printer)?
        };
        let Some(Ok(report)) = is_empty.then(|| client.show(&job.to_string())) else {
            return Ok(());
        };
        if was_pruned(&report.job) {
            remark(format_args!("the log of {job} is gone; `outlast show` has what is left"));
        } else if self.grep.is_none() && report.job.command.is_none() && report.result.is_some() {
            // All the output of a tool that logs nothing is its result.
            self.print_matches(client, job, &printer)?;
        }
        Ok(())
    }

    /// Prints the log, and returns whether it was empty.
    fn print_log(&self, mut log: LogFollower, printer: &mut Printer) -> Result<bool> {
        match self.tail {
            Some(lines) => printer.print(&tail(&mut log, lines)?)?,
            None if self.follow => {}
            None => printer.print_all(&mut log)?,
        }
        if self.follow {
            log = log.follow();
            printer.print_all(&mut log)?;
        }
        printer.finish()?;
        Ok(log.is_at_start())
    }

    /// Prints the lines that match, or all lines if there is no pattern. Returns whether there were
    /// none.
    fn print_matches(&self, client: &Client, job: JobId, printer: &Printer) -> Result<bool> {
        let mut search = Search::default();
        search.grep.clone_from(&self.grep);
        // The first requests do not wait for new output, because `--tail` counts from the end of
        // the output that exists now.
        search.wait = (self.follow && self.grep.is_some()).then_some(Duration::ZERO);
        let (mut tail, mut held, mut is_empty) = (self.tail, VecDeque::new(), true);
        loop {
            let page = client.search(job, &search)?;
            if page.dropped > 0 && self.grep.is_some() {
                let size = format_size(page.dropped);
                remark(format_args!("{size} of {job} was dropped at the log's cap, unsearched"));
            }
            is_empty &= page.lines.is_empty();
            held.extend(page.lines.into_iter().map(|line| line.text + "\n"));
            held.drain(..held.len().saturating_sub(tail.unwrap_or(usize::MAX)));
            if !page.more || tail.is_none() {
                printer.write_lines(held.drain(..).collect::<String>().as_bytes())?;
            }
            if !page.more {
                if page.ended || !self.follow {
                    return Ok(is_empty);
                }
                (tail, search.wait) = (None, Some(POLL));
            }
            search.after = Some(page.next);
        }
    }
}

fn was_pruned(job: &outlast_protocol::Job) -> bool {
    job.state.is_final() && !job.never_ran && job.command.is_some() && job.log_path.is_none()
}

fn tail(log: &mut LogFollower, lines: usize) -> Result<Vec<u8>> {
    let (mut kept, mut trim_at) = (Vec::new(), 0);
    let trim = |kept: &mut Vec<u8>| {
        let last = kept.split_inclusive(|&byte| byte == b'\n').rev().take(lines);
        let length: usize = last.map(<[u8]>::len).sum();
        kept.drain(..kept.len() - length);
    };
    while let Some(bytes) = log.read()? {
        kept.extend(bytes);
        // Trim only when the buffer has doubled. Otherwise one endless line would be scanned again
        // for every piece.
        if kept.len() > trim_at {
            trim(&mut kept);
            trim_at = kept.len() * 2;
        }
    }
    trim(&mut kept);
    Ok(kept)
}
