//! `outlast list`.

use std::{collections::HashSet, env, path::Path, time::SystemTime};

use anstyle::Style;
use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::{
    Job, JobState, internal::JobInternals as _, text, units::format_duration, wire::ListRequest,
};

use super::{
    Exit, Output, answer,
    exit::shell_code,
    output::{ago, is_for_person, remark},
    place,
    table::{Cell, fits, layout, state_style, terminal_width},
};

#[derive(Args)]
pub(super) struct List {
    /// Also list finished jobs whose ending has been acknowledged
    #[arg(long, short)]
    all: bool,
    /// List the jobs of every session
    #[arg(long, short = 'A')]
    all_sessions: bool,
    /// List this project's jobs from every session. The project is the git root, or else the
    /// current directory
    #[arg(long, short, conflicts_with = "all_sessions")]
    project: bool,
}

/// A heading, and each job's cell.
type Column = (&'static str, Vec<Option<String>>);

impl List {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let is_own = !self.all_sessions && !self.project;
        let jobs = self.fetch(client, is_own, self.project)?;
        out.print(&jobs, |jobs| self.describe(jobs))?;
        let may_hint = jobs.is_empty() || is_own && is_for_person();
        if out.json || !may_hint {
            return Ok(Exit::OK);
        }
        if jobs.is_empty() {
            remark(self.explain_emptiness(client)?);
        }
        // This is only a hint, so an error from an older daemon or a deleted directory is ignored.
        if is_own && let Ok(mut others) = self.fetch(client, false, true) {
            // Leave out this session's jobs, which may have started since the first list, and those
            // of linked sessions, which that list had.
            let listed: HashSet<_> = jobs.iter().map(|job| job.id).collect();
            others.retain(|job| job.session != *client.session() && !listed.contains(&job.id));
            let verb = if self.all { "list --all --project" } else { "list --project" };
            match others.len() {
                0 => {}
                1 => remark(format_args!("another session has a job here; see `outlast {verb}`")),
                count => remark(format_args!(
                    "other sessions have {count} jobs here; see `outlast {verb}`"
                )),
            }
        }
        Ok(Exit::OK)
    }

    fn fetch(&self, client: &Client, is_own: bool, in_project: bool) -> Result<Vec<Job>> {
        let project = in_project.then(place::project_root).transpose()?;
        let mut jobs = client.list(ListRequest {
            session: is_own.then(|| client.session().clone()),
            project: project.map(|root| root.to_string_lossy().into()),
            all: self.all,
            ..ListRequest::default()
        })?;
        jobs.retain(|job| !super::claude::is_this_call(job));
        Ok(jobs)
    }

    fn explain_emptiness(&self, client: &Client) -> Result<String> {
        if self.project {
            let root = place::project_root()?;
            return Ok(match self.all {
                false => {
                    format!("nothing is pending in {}; --all adds finished jobs", root.display())
                }
                true => format!("no job has run in {}; try --all-sessions", root.display()),
            });
        }
        let session = client.session();
        Ok(match (self.all, self.all_sessions) {
            (false, false) => {
                format!("nothing is pending in session {session}; try --all or --all-sessions")
            }
            (false, true) => "nothing is pending; --all adds finished jobs".into(),
            (true, false) => format!("session {session} has no jobs; try --all-sessions"),
            (true, true) => "there are no jobs; `outlast start -- CMD` starts one".into(),
        })
    }

    fn describe(&self, jobs: &[Job]) -> String {
        if jobs.is_empty() {
            return String::new();
        }
        let (mut columns, width) = (self.columns(jobs), terminal_width());
        // If the table does not fit the terminal, these columns are dropped, in this order.
        let session = if self.project { "SESSION" } else { "" };
        for spare in ["PROGRESS", session, "DIRECTORY", "ENDED"] {
            if width.is_some_and(|width| !fits(&rows(&columns, jobs), width)) {
                columns.retain(|&(head, _)| head != spare);
            }
        }
        let mut words = layout(&rows(&columns, jobs), width);
        // Questions are printed in full below the table, so that nobody allows a command that a
        // column has cut short.
        for job in jobs {
            for question in &job.questions {
                let asks = format!("{} asks: {}", job.id, answer::describe_question(question));
                words += &format!("\n{}\n", text::clean(asks.as_bytes()));
            }
        }
        words
    }

    /// The columns that have something in them.
    fn columns(&self, jobs: &[Job]) -> Vec<Column> {
        let mut columns = Vec::new();
        let mut column = |head, cell: &dyn Fn(&Job) -> Option<String>| {
            let cells: Vec<_> = jobs.iter().map(cell).collect();
            if cells.iter().any(Option::is_some) {
                columns.push((head, cells));
            }
        };
        // ENDED and DIRECTORY are not in the first release's table, so a script that parses it does
        // not get them.
        let says_where_and_when = self.project || is_for_person();
        let (here, now) = (env::current_dir().ok(), SystemTime::now().into());
        if self.all_sessions || self.project {
            column("SESSION", &|job| Some(job.session.to_string()));
        }
        column("ID", &|job| Some(job.id.to_string()));
        column("NAME", &|job| job.name.clone());
        column("STATE", &|job| Some(state(job)));
        column("TIME", &|job| Some(format_duration(job.elapsed())));
        if says_where_and_when {
            column("ENDED", &|job| Some(ago(job.ended_at?, now)));
        }
        if says_where_and_when && jobs.iter().any(|job| job.cwd.is_some() && job.cwd != here) {
            column("DIRECTORY", &|job| Some(short_path(job.cwd.as_deref()?, here.as_deref())));
        }
        column("ON", &remote);
        column("WAITS FOR", &|job| job.waits_for.as_ref().map(ToString::to_string));
        column("TITLE", &|job| Some(job.title.clone()));
        column("PROGRESS", &|job| job.progress.as_ref().map(ToString::to_string));
        columns
    }
}

fn rows(columns: &[Column], jobs: &[Job]) -> Vec<Vec<Cell>> {
    let heads = columns.iter().map(|(head, _)| Cell::new(head, Style::new().bold())).collect();
    let row = |(index, job): (usize, &Job)| {
        let cell = |(head, cells): &Column| {
            let text = cells[index].as_deref().unwrap_or_default();
            match *head {
                "STATE" => Cell::new(text, state_style(job.state)),
                "DIRECTORY" | "WAITS FOR" => Cell::new(text, Style::new()).keeping_its_end(),
                _ => Cell::new(text, Style::new()),
            }
        };
        columns.iter().map(cell).collect()
    };
    [heads].into_iter().chain(jobs.iter().enumerate().map(row)).collect()
}

fn state(job: &Job) -> String {
    match (job.state, shell_code(job)) {
        (JobState::Running, _) if job.ready => "ready".into(),
        (JobState::Failed, Some(code)) => format!("failed {code}"),
        (state, _) => state.to_string(),
    }
}

fn remote(job: &Job) -> Option<String> {
    let name = job.remote.as_ref()?;
    Some(if job.is_out_of_reach() { format!("{name} (out of reach)") } else { name.clone() })
}

/// `path` relative to `here` or to the home directory, if it is under either.
fn short_path(path: &Path, here: Option<&Path>) -> String {
    let from = |base: &Path, sign: &str| match path.strip_prefix(base).ok()? {
        rest if rest == Path::new("") => Some(sign.to_owned()),
        rest => Some(format!("{sign}/{}", rest.display())),
    };
    (here.and_then(|here| from(here, ".")))
        .or_else(|| from(&env::home_dir()?, "~"))
        .unwrap_or_else(|| path.display().to_string())
}
