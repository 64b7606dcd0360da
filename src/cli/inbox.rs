//! `outlast inbox`.

use std::time::{Duration, Instant, SystemTime};

use anstyle::Style;
use anyhow::Result;
use clap::Args;
use outlast_client::{Claim, Client};
use outlast_protocol::{
    Job, JobState, Notice, NoticeKind, internal::NoticeInternals as _, session::Wanted, text,
    units::parse_duration,
};

use super::{
    Exit, GRACE, Output, answer, deadline,
    output::{ago, is_for_person, remark},
    table::{paint, state_style},
};

/// How much of an ending's output a person is shown.
const LAST_LINES: usize = 10;

#[derive(Args)]
pub(super) struct Inbox {
    /// Wait up to this long for the first batch of notices
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Acknowledge the notices once they are printed
    #[arg(long)]
    ack: bool,
}

impl Inbox {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let deadline = self.wait.map(deadline);
        let client = deadline.map_or_else(|| client.clone(), |at| client.due(at, GRACE));
        let (notices, claims) = match self.ack {
            true => take(&client, deadline)?,
            false => (client.notices(deadline)?, Vec::new()),
        };
        let is_for_person = !out.json && is_for_person();
        out.print(&notices, |all| match is_for_person {
            true => describe_all(&client, all),
            false => all.iter().map(|notice| notice.text.clone() + "\n").collect(),
        })?;
        claims.into_iter().try_for_each(Claim::ack)?;
        if is_for_person && notices.is_empty() {
            remark(format_args!("session {} has no notices", client.session()));
        } else if is_for_person && !self.ack {
            remark(
                "`outlast ack ID` clears a job's notices, and `outlast inbox --ack` all of them",
            );
        }
        Ok(Exit::OK)
    }
}

/// Claims all pending notices or, with a deadline, the first batch that comes. The claims keep two
/// readers from printing the same notice.
fn take(client: &Client, deadline: Option<Instant>) -> Result<(Vec<Notice>, Vec<Claim>)> {
    let (mut notices, mut claims) = (Vec::new(), Vec::new());
    loop {
        if deadline.is_some() && client.notices(deadline)?.is_empty() {
            return Ok((notices, claims));
        }
        let (batch, claim) = client.claim_outlook(Wanted::Any, Duration::ZERO)?.split();
        // A daemon of the first release has no claims, and gives the same batch again.
        let is_new = batch.notices.first().is_some_and(|first| !notices.contains(first));
        if is_new {
            notices.extend(batch.notices);
            claims.push(claim);
        }
        // With a deadline, stop at the first batch. Without one, stop when the inbox is empty.
        let is_done = if deadline.is_some() { is_new } else { !is_new };
        if is_done {
            return Ok((notices, claims));
        }
    }
}

fn describe_all(client: &Client, notices: &[Notice]) -> String {
    // The jobs only add names and times, so the notices are shown without them if need be.
    let jobs = client.jobs().unwrap_or_default();
    let job_of = |notice: &Notice| jobs.iter().find(|job| job.id == notice.job);
    notices.iter().map(|notice| describe(notice, job_of(notice))).collect::<Vec<_>>().join("\n")
}

/// A notice for a person: whose it is, what happened, and the end of the output.
fn describe(notice: &Notice, job: Option<&Job>) -> String {
    let is_ending = notice.kind == NoticeKind::Completed;
    let (what, like) = match notice.kind {
        NoticeKind::Completed => (notice.state.to_string(), notice.state),
        NoticeKind::Ready => (notice.kind.to_string(), JobState::Succeeded),
        kind => (kind.to_string(), JobState::Waiting),
    };
    let name = job.and_then(|job| job.name.as_deref()).map(|name| text::one_line(name, 128));
    let ended = job.and_then(|job| job.ended_at).filter(|_| is_ending);
    let head = [
        Some(notice.job.to_string()),
        name.map(|name| paint(&name, Style::new().bold())),
        Some(paint(&what, state_style(like))),
        ended.map(|at| ago(at, SystemTime::now().into())),
    ];
    let question = job.and_then(|job| job.questions.iter().find(|asked| asked.id == notice.id));
    let body =
        text::clean(question.map_or_else(|| notice.output(), answer::describe_question).as_bytes());
    let lines: Vec<_> = body.lines().collect();
    let left_out = if is_ending { lines.len().saturating_sub(LAST_LINES) } else { 0 };

    let mut words = head.into_iter().flatten().collect::<Vec<_>>().join("  ");
    words += &format!("\n  {}\n", text::clean(notice.sentence().as_bytes()));
    if left_out > 0 {
        words += &format!("    [`outlast show {}` has more]\n", notice.job);
    }
    words.extend(lines[left_out..].iter().map(|line| format!("    {line}\n")));
    words
}
