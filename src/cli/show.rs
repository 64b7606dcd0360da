//! `outlast show`.

use std::time::SystemTime;

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::{Report, text};

use super::{
    Exit, Output, answer,
    output::{ago, is_for_person, table},
};

#[derive(Args)]
pub(super) struct Show {
    /// A job's id, id prefix or name [default: the session's latest job]
    #[arg(value_name = "ID")]
    job: Option<String>,
}

impl Show {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let reference = match self.job {
            Some(reference) => reference,
            None => client.resolve(None)?.to_string(),
        };
        out.print(&client.show(&reference)?, describe)?;
        Ok(Exit::OK)
    }
}

fn describe(Report { job, output, .. }: &Report) -> String {
    let ended = job.ended_at.filter(|_| is_for_person());
    let after: Vec<_> = job.after.iter().map(ToString::to_string).collect();
    let fields = [
        ("job", Some(job.id.to_string())),
        ("name", job.name.clone()),
        ("session", Some(job.session.to_string())),
        ("tool", Some(job.tool.clone())),
        job.command.clone().map_or(("title", Some(job.title.clone())), |it| ("command", Some(it))),
        ("directory", job.cwd.as_ref().map(|path| path.display().to_string())),
        ("remote", job.remote.clone()),
        ("queue", job.queue.clone()),
        ("after", Some(after.join(", ")).filter(|ids| !ids.is_empty())),
        ("started", Some(job.started_at.to_string())),
        ("ended", ended.map(|at| format!("{at} ({})", ago(at, SystemTime::now().into())))),
        ("state", Some(job.summary().trim_start_matches("is ").into())),
        ("ready", job.ready.then(|| "yes".into())),
        ("progress", job.progress.as_ref().map(ToString::to_string)),
        ("log", job.log_path.as_ref().map(|path| path.display().to_string())),
    ];
    let fields = table(fields.into_iter().filter_map(|(name, it)| Some(vec![name.into(), it?])));
    let questions =
        job.questions.iter().map(|it| text::clean(answer::describe_question(it).as_bytes()) + "\n");
    let parts = [fields].into_iter().chain(questions).chain([output.clone()]);
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
