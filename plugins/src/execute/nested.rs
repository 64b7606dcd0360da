//! A script's nested calls, and what they add to its log, progress and files.

use std::pin::pin;

use futures::StreamExt as _;
use outlast_actors::{Attachment, Call, Context, Error, JobState, Outcome, Progress, Report, text};
use parking_lot::Mutex;
use serde_json::Value;

use super::size;

const LOGGED_BYTES: usize = 500;
/// Half of what the runtime lets a whole result take.
const MAX_FILE_BYTES: usize = 8 << 20;

pub(super) struct Request {
    pub(super) number: usize,
    pub(super) tool: String,
    pub(super) input: Value,
}

pub(super) struct Reply {
    pub(super) number: usize,
    pub(super) outcome: Result<Value, Failure>,
}

/// What a script is told of a call that failed or was refused.
#[derive(Default)]
pub(super) struct Failure {
    pub(super) message: String,
    pub(super) output: String,
    pub(super) exit_code: Option<i32>,
}

pub(super) struct Calls {
    cx: Context,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    made: u32,
    finished: u32,
    files: Vec<Attachment>,
    file_bytes: usize,
}

impl Calls {
    pub(super) fn new(cx: Context) -> Self {
        Self { cx, tally: Mutex::default() }
    }

    pub(super) fn into_files(self) -> Vec<Attachment> {
        std::mem::take(&mut self.tally.lock().files)
    }

    pub(super) async fn make(&self, Request { number, tool, input }: Request) -> Reply {
        self.tally.lock().made += 1;
        let outcome = match self.follow(&tool, input).await {
            Ok(report) => self.collect(number, report),
            Err(error) => {
                let message = format!("{tool} was refused: {error}");
                self.log(number, &message);
                Err(Failure { message, ..Failure::default() })
            }
        };
        self.tally.lock().finished += 1;
        self.show(&format!("{tool} ended"));
        Reply { number, outcome }
    }

    async fn follow(&self, tool: &str, input: Value) -> Result<Report, Error> {
        let handle = self.cx.call(Call::new(tool, input)).await?;
        let mut updates = pin!(handle.updates());
        while let Some(job) = updates.next().await {
            let doing = job.progress.map_or(job.title, |progress| progress.to_string());
            self.show(&format!("{tool}: {doing}"));
        }
        match handle.clone().await? {
            Outcome::Finished(report) => Ok(report),
            Outcome::Detached(_) => handle.ended().await,
        }
    }

    fn collect(&self, number: usize, Report { job, result, .. }: Report) -> Result<Value, Failure> {
        let mut result = result.unwrap_or_default();
        let summary = format!("{} {}", job.tool, job.summary());
        let message = match result.text.trim_end() {
            "" => summary,
            output => format!("{summary}: {output}"),
        };
        self.log(number, &message);
        self.keep(number, std::mem::take(&mut result.files));
        match job.state {
            JobState::Succeeded => Ok(result.structured.unwrap_or(Value::String(result.text))),
            _ => Err(Failure { message, output: result.text, exit_code: job.exit_code }),
        }
    }

    fn keep(&self, number: usize, files: Vec<Attachment>) {
        let mut tally = self.tally.lock();
        for file in files {
            let bytes = file.text.iter().chain(&file.data).map(String::len).sum::<usize>();
            if tally.file_bytes + bytes <= MAX_FILE_BYTES {
                tally.file_bytes += bytes;
                tally.files.push(file);
            } else {
                let note = format!(
                    "A file of {} from call {number} is left out: a script keeps {} of files.",
                    size(bytes),
                    size(MAX_FILE_BYTES)
                );
                tally.files.push(Attachment::text("left-out.txt", note));
            }
        }
    }

    fn log(&self, number: usize, message: &str) {
        let line =
            format!("[call {number}] {}\n", text::one_line(&text::plain(message), LOGGED_BYTES));
        // The call has had its effects, so the script gets its outcome even if the disk is full.
        if let Err(error) = self.cx.write(line) {
            tracing::warn!(%error, "cannot log a nested call");
        }
    }

    fn show(&self, doing: &str) {
        let tally = self.tally.lock();
        let steps = Progress::steps(tally.finished.into(), Some(tally.made.into()));
        self.cx.progress(steps.with_message(doing));
    }
}
