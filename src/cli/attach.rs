//! `outlast attach`.

use std::{
    env,
    io::{self, IsTerminal as _, Write as _},
    sync::Arc,
    thread::sleep,
    time::Duration,
};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use outlast_client::Client;
use outlast_plugins::shell::attachment::{Attachment, KeeperMessage, Order, Size};
use outlast_protocol::{Job, JobId, JobState};
use outlast_system::Signal;

use super::{
    Exit,
    keyboard::{self, Typing},
    link::Keeper,
    output::{ended_as_usual, remark, standing, write_error},
    race::Race,
    signals,
    terminal::{self, Terminal},
};

/// How long a full-screen program gets to notice one resize before the next is sent.
const REDRAW: Duration = Duration::from_millis(100);

#[derive(Args)]
pub(super) struct Attach {
    /// A job's id, id prefix or name [default: the session's latest job]
    #[arg(value_name = "ID")]
    job: Option<String>,
}

impl Attach {
    pub(super) fn run(self, client: &Client) -> Result<Exit> {
        let job = client.show(&client.resolve(self.job.as_deref())?.to_string())?.job;
        let (attachment, job) = (Arc::new(connect(client, &job)?), job.id);
        if lend_terminal(attachment, job)? == Exit::GOES_ON {
            // The job has most likely left a line unfinished.
            let _ = writeln!(io::stderr());
            remark(format_args!("{job} goes on; `outlast attach {job}` joins it again"));
            return Ok(Exit::GOES_ON);
        }
        let (report, claim) = client.wait(job, None, false)?.split();
        if !ended_as_usual(&report.job) {
            remark(standing(&report.job));
        }
        claim.ack()?;
        Ok(Exit::of(&report.job))
    }
}

fn connect(client: &Client, job: &Job) -> Result<Attachment> {
    let id = job.id;
    ensure!(!job.state.is_final(), "{}; `outlast logs {id}` prints its output", standing(job));
    ensure!(job.state != JobState::Waiting, "{}, so there is nothing to join yet", standing(job));
    ensure!(
        env::var_os("OUTLAST_JOB").is_none_or(|own| own != *id.to_string()),
        "this is the terminal of {id} already"
    );
    let instead = format!("use `outlast logs --follow {id}` and `outlast send {id}`");
    match Keeper::connect(client, id, &[]) {
        Some(Keeper { attachment, has_terminal: true, .. }) => Ok(attachment),
        None if job.command.is_some() => {
            bail!("{id} is ending, or an earlier version of Outlast started it; {instead}")
        }
        _ => bail!("{id} has no terminal, since it was not started with --pty; {instead}"),
    }
}

/// Lends the terminal to the job. Returns `OK` if the job ended, and `GOES_ON` if the user left it
/// running.
fn lend_terminal(attachment: Arc<Attachment>, job: JobId) -> Result<Exit> {
    let race = Race::new();
    let (mut caught, resizes) = (race.catch(&signals::CAUGHT)?, race.catch(&[Signal::Resize])?);
    let taken = Terminal::take(Typing::Keys).with_context(|| {
        format!("`attach` needs a terminal on stdin; `outlast send {job}` works without one")
    })?;
    let terminal = taken.0.clone();
    terminal.make_raw();
    race.spawn(move || Ok(caught.next().map(|_| Exit::GOES_ON)))?;

    // An order fails only if the keeper is gone. The thread that prints then finds that out.
    let _ = attachment.order(&Order::Join);
    if io::stdout().is_terminal() {
        let _ = attachment.order(&Order::Attend);
    }
    let (for_size, for_keys) = (attachment.clone(), attachment.clone());
    race.spawn(move || {
        resizes.for_each(|_| match_size(&for_size));
        Ok(None)
    })?;
    race.spawn(move || {
        let send = move |keys: &[u8], _| Ok(for_keys.order(&Order::Input(keys.into()))?);
        keyboard::forward(Typing::Keys, send, || Ok(true)).map(|()| Some(Exit::GOES_ON))
    })?;
    race.spawn(move || {
        let mut has_matched_size = false;
        while let Ok(KeeperMessage::Output(_, bytes)) = attachment.read() {
            terminal.show(&bytes).map_err(write_error)?;
            if !std::mem::replace(&mut has_matched_size, true) {
                if terminal.is_full_screen() {
                    provoke_redraw(&attachment);
                }
                match_size(&attachment);
            }
        }
        Ok(Some(Exit::OK))
    })?;
    race.outcome()
}

/// Gives the job's terminal the size of this one.
pub(super) fn match_size(attachment: &Attachment) {
    let _ = terminal::size().map(|size| attachment.order(&Order::Resize(size)));
}

/// Makes a full-screen program redraw. It does so only when its size changes, and the size may
/// already be right, so this sets a wrong size for a moment.
fn provoke_redraw(attachment: &Attachment) {
    if let Some(size) = terminal::size() {
        let _ = attachment.order(&Order::Resize(Size { columns: size.columns - 1, ..size }));
        sleep(REDRAW);
    }
}
