//! `outlast list`.

use anyhow::Result;
use clap::Args;
use outlast::Job;
use outlast_protocol::{text, units::format_duration};

use super::{Exit, Output, output::table};
use crate::{client::Client, http::wire::ListRequest};

#[derive(Args)]
pub(super) struct List {
    /// Add the finished jobs that need no more attention
    #[arg(long)]
    all: bool,
    /// List the jobs of every session
    #[arg(long)]
    all_sessions: bool,
}

impl List {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let session = (!self.all_sessions).then(|| client.session().clone());
        let request = ListRequest { session, all: self.all, ..ListRequest::default() };
        out.print(&client.list(request).await?, |jobs| self.describe(jobs))?;
        Ok(Exit::OK)
    }

    fn describe(&self, jobs: &[Job]) -> String {
        if jobs.is_empty() {
            return String::new();
        }
        let head = ["SESSION", "ID", "NAME", "STATE", "EXIT", "TIME", "TITLE"].map(String::from);
        let row = |job: &Job| {
            [
                job.session.to_string(),
                job.id.to_string(),
                job.name.clone().unwrap_or("-".into()),
                job.state.to_string(),
                job.exit_code.map_or("-".into(), |code| code.to_string()),
                format_duration(job.elapsed()),
                text::one_line(&job.title, 80),
            ]
        };
        let first = usize::from(!self.all_sessions);
        table([head].into_iter().chain(jobs.iter().map(row)).map(|row| row[first..].to_vec()))
    }
}
