//! Searching and paging through a job's output. The command line, the HTTP API and the `jobs` tool
//! all use this.
//!
//! The output is read a piece at a time on a thread that may block. So a search takes little memory
//! whatever the log's size, and stops soon after its caller does.

mod scan;
#[cfg(test)]
mod tests;

use std::{io, path::PathBuf, pin::pin, time::Duration};

use futures::StreamExt as _;
use outlast_protocol::{LinePage, Report, Search, internal::ToolResultInternals as _, text};
use outlast_storage::{LogReader, SavedScreen};
use scan::{LONGEST_LINE, Scan};

use crate::{Error, JobHandle, link::Link};

pub(crate) async fn search(
    link: &Link,
    job: &JobHandle,
    search: Search,
) -> Result<LinePage, Error> {
    let wait = search.wait;
    // Compiling a pattern can take long.
    let mut scan = link.executors.blocking(move || Scan::new(search)).await??;
    let mut changes = pin!(job.updates());
    let mut time_is_up = pin!(link.executors.sleep(wait.unwrap_or_default()));
    loop {
        let output = Output::of(link, job, &mut scan).await?;
        let ended = output.has_ended;
        scan = output.read_into(link, scan).await?;
        if ended || scan.has_found() || wait.is_none_or(|wait| wait == Duration::ZERO) {
            return Ok(scan.finish(ended));
        }
        tokio::select! {
            biased;
            () = &mut time_is_up => return Ok(scan.finish(false)),
            change = changes.next() => drop(change.ok_or(Error::ShutDown)?),
        }
    }
}

/// A job's output as it is at one moment. The offsets of the result follow those of the log.
struct Output {
    log: PathBuf,
    log_end: u64,
    result: String,
    /// What is on the job's screen, if `log` is the scrollback of that.
    screen: Option<String>,
    has_ended: bool,
}

impl Output {
    async fn of(link: &Link, job: &JobHandle, scan: &mut Scan) -> Result<Self, Error> {
        // The state is read before the log's end. So if the job counts as ended, all of its log is
        // read.
        let has_ended = job.job().state.is_final();
        let log = link.store.directory().log(job.id());
        if scan.may_read_screen() {
            let path = log.clone();
            if let Some(saved) = link.executors.blocking(move || SavedScreen::read(&path)).await? {
                scan.choose_screen();
                let (log, screen) = (SavedScreen::scrollback(&log), Some(saved.text));
                let (log_end, result) = (saved.scrolled, String::new());
                return Ok(Self { log, log_end, result, screen, has_ended });
            }
        }
        let log_end = job.log_end().await?;
        let result = match has_ended {
            true => {
                let report = job.report().await?;
                link.executors.blocking(move || result_beside_log(report, log_end > 0)).await?
            }
            false => String::new(),
        };
        Ok(Self { log, log_end, result, screen: None, has_ended })
    }

    async fn read_into(mut self, link: &Link, mut scan: Scan) -> Result<Scan, Error> {
        loop {
            let step = move || match self.read_piece(&mut scan) {
                Ok(goes_on) => Ok((self, scan, goes_on)),
                Err(why) => Err(format!("cannot read {}: {why}", self.log.display())),
            };
            let goes_on;
            (self, scan, goes_on) = link.executors.blocking(step).await?.map_err(Error::Storage)?;
            if !goes_on {
                return Ok(scan);
            }
        }
    }

    /// Gives the scan the next piece, and says whether it should have another.
    fn read_piece(&self, scan: &mut Scan) -> io::Result<bool> {
        let at = scan.position();
        if let Some(screen) = &self.screen
            && let left = self.log_end.saturating_sub(at)
            && left < LONGEST_LINE as u64
            && let last = LogReader::new(&self.log).read(at, left as usize)?
            && (left == 0 || last.skipped == 0 && last.next() == self.log_end)
        {
            scan.read_with_screen(&last.bytes, screen);
            return Ok(false);
        }
        if let Some(within) = at.checked_sub(self.log_end) {
            let rest = self.result.as_bytes().get(within as usize..).unwrap_or_default();
            scan.read(&rest[..rest.len().min(LONGEST_LINE)], rest.len() <= LONGEST_LINE);
        } else {
            let mut chunk = LogReader::new(&self.log).read(at, LONGEST_LINE)?;
            if chunk.skipped > 0 {
                scan.read_gap(chunk.skipped);
            } else {
                chunk.bytes.truncate((self.log_end - at).try_into().unwrap_or(usize::MAX));
                let is_short = chunk.bytes.len() < LONGEST_LINE;
                // A short piece that is not the last ends at the gap.
                scan.read(
                    &chunk.bytes,
                    is_short && (self.has_ended || chunk.next() < self.log_end),
                );
            }
        }
        Ok(scan.position() > at && !scan.is_full())
    }
}

/// The text of a job's result and of its text files, without the parts that only repeat its log.
fn result_beside_log(Report { job, output, result, .. }: Report, has_log: bool) -> String {
    let Some(result) = result else { return String::new() };
    if has_log && job.command.is_some() {
        return String::new();
    }
    // A script's result begins with what it logged.
    let rest = result.text.strip_prefix(&output).filter(|_| has_log).unwrap_or(&result.text);
    let mut whole = match result.value_beyond_text() {
        Some(value) if rest.is_empty() => format!("{value:#}"),
        Some(value) => format!("{}\n{value:#}", rest.trim_end()),
        None => rest.into(),
    };
    for content in result.files.iter().filter_map(|file| file.text.as_deref()) {
        if !whole.is_empty() && !whole.ends_with('\n') {
            whole.push('\n');
        }
        whole += content;
    }
    text::plain(&whole)
}
