//! Working with a daemon of the first release, which may still be running after an upgrade.
//!
//! Such a daemon lacks the newer fields of a call, and the routes `claims` and `outlook`. This file
//! emulates them with the routes that it has.

use std::time::{Duration, Instant};

use outlast_protocol::{
    BatchBuilder, Job, Notice,
    session::Wanted,
    wire::{CallRequest, ListRequest, NoticesRequest, Outlook, OutlookState},
};
use outlast_system::{processes, transport::Stream};

use crate::{Claim, Client, Error, Held, Mode, Result, http::Request};

/// How often such a daemon is polled for notices.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The call id by which that release marks a task. A later daemon reads it from its store as `by_task`.
const TASK: &str = "mcp-task";

pub(crate) fn refuses_a_field(error: &Error) -> bool {
    const REFUSAL: &str = "the body is not the JSON that this route takes: unknown field";
    matches!(error, Error::Refused(failure) if failure.message.starts_with(REFUSAL))
}

/// Rewrites a call to use only the fields that the first release knows.
pub(crate) fn call(mut call: CallRequest) -> CallRequest {
    call.key = call.key.or(call.retry_key.take());
    (call.detach_within, call.nursery) = (None, false);
    if call.by_task.take() == Some(true) {
        call.call_id.get_or_insert_with(|| TASK.into());
    }
    call
}

/// Such a daemon cannot use a nursery. So it may run a command only if its sandbox, priority
/// and limits are this process's.
pub(crate) fn check_same_ground(daemon: &Stream) -> Result<()> {
    let difference = match processes::compare_with(processes::peer_of(daemon)) {
        Err(difference) => difference,
        Ok(limits) if limits.nice.is_some() => "another priority".into(),
        Ok(limits) if limits.cpus.is_some() => "other processors".into(),
        Ok(limits) if !limits.resources.is_empty() => "other limits".into(),
        Ok(_) => return Ok(()),
    };
    Err(Error::Invalid(format!(
        "the running daemon is older than this program, and would run the command with \
         {difference} than yours; run `outlast stop`, and shell jobs go on"
    )))
}

impl<M: Mode> Client<M> {
    pub(crate) async fn poll_outlook(&self, wanted: Wanted, wait: Duration) -> Result<Outlook> {
        let began = Instant::now();
        loop {
            // Read the jobs before the inbox. In the other order, a job that ended between the two
            // reads would show neither as running nor as a notice.
            let list = ListRequest { session: Some(self.session().clone()), ..Default::default() };
            let jobs: Vec<Job> = self.fetch(Request::get(&["jobs"]).query(&list)?).await?;
            let notices = self.whole_inbox().await?;
            let state = if notices.iter().any(|notice| notice.wake || wanted == Wanted::Any) {
                let notices = first_batch(notices);
                return Ok(Outlook {
                    state: OutlookState::Due,
                    text: Notice::text_of(&notices),
                    notices,
                });
            } else if jobs.iter().all(|job| job.state.is_final()) {
                OutlookState::Never
            } else {
                OutlookState::Later
            };
            let left = wait.saturating_sub(began.elapsed());
            if state == OutlookState::Never || left.is_zero() {
                return Ok(Outlook { state, notices: Vec::new(), text: String::new() });
            }
            self.waiter.sleep(left.min(POLL_INTERVAL)).await?;
        }
    }

    pub(crate) async fn notices_except_tasks(&self) -> Result<Vec<Notice>> {
        let mut notices = self.whole_inbox().await?;
        notices.retain(|it| {
            it.id != outlast_protocol::NoticeId::ending(it.job)
                || it.call_id.as_deref() != Some(TASK)
        });
        Ok(first_batch(notices))
    }

    /// Wraps an answer in a claim that can be acknowledged as usual. The old daemon does not
    /// withhold its notices from other readers.
    pub(crate) async fn unclaimed<T>(&self, notices: &[Notice], value: T) -> Result<Held<T, M>> {
        let notices = notices.iter().map(|notice| notice.id).collect();
        Ok(Held {
            value,
            claim: Claim { notices, client: self.clone(), connection: self.connect().await? },
        })
    }

    async fn whole_inbox(&self) -> Result<Vec<Notice>> {
        let request = Request::get(&["sessions", self.session().as_str(), "notices"]);
        self.fetch(request.query(&NoticesRequest::default())?).await
    }
}

fn first_batch(notices: Vec<Notice>) -> Vec<Notice> {
    let mut batch = BatchBuilder::default();
    notices.into_iter().all(|notice| batch.offer(notice));
    batch.finish()
}
