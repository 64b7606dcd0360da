//! `outlast ack`.

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::NoticeId;

use super::Exit;

#[derive(Args)]
pub(super) struct Ack {
    /// Notice ids. A job's id or name stands for all its notices
    #[arg(value_name = "NOTICE", required = true)]
    notices: Vec<String>,
}

impl Ack {
    pub(super) fn run(self, client: &Client) -> Result<Exit> {
        let mut ids = Vec::new();
        for word in &self.notices {
            match word.parse::<NoticeId>() {
                Ok(id) => ids.push(id),
                Err(not_an_id) => match notices_of(client, word) {
                    Err(error) if error.code() == Some("unknown_job") => {
                        return Err(anyhow::Error::new(error).context(not_an_id));
                    }
                    found => ids.extend(found?),
                },
            }
        }
        client.ack(ids)?;
        Ok(Exit::OK)
    }
}

/// A job's pending notices. A name stands for every job that has had that name, because `inbox`
/// shows all their notices under it.
fn notices_of(client: &Client, reference: &str) -> outlast_client::Result<Vec<NoticeId>> {
    let job = client.show(reference)?.job;
    let owner = client.acting_as(job.session.clone());
    let mut jobs = vec![job.id];
    if job.name.as_deref() == Some(reference) {
        let namesakes = owner.jobs()?.into_iter().filter(|other| other.name == job.name);
        jobs.extend(namesakes.map(|other| other.id));
    }
    // The job may belong to another session. Its notices are then looked up there, so that the
    // daemon refuses the ack with an error that names that session.
    let mut notices = client.notices(None)?;
    if notices.iter().all(|notice| !jobs.contains(&notice.job)) {
        notices = owner.notices(None)?;
    }
    Ok(notices.iter().filter(|notice| jobs.contains(&notice.job)).map(|it| it.id).collect())
}
