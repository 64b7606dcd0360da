//! The command line. Each verb has a file, with its arguments and what it prints.

mod ack;
mod answer;
mod call;
mod cancel;
mod commentary;
mod completions;
mod detach;
mod exit;
mod feed;
mod foreground;
mod help;
mod inbox;
mod keyboard;
mod list;
mod logs;
mod mcp;
mod options;
mod output;
mod place;
mod prune;
mod relay;
mod reload;
mod run;
mod send;
mod setup;
mod shim;
mod show;
mod start;
mod status;
mod stop;
mod table;
mod tools;
mod top;
mod wait;
mod wake;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Result;
use clap::{Parser, Subcommand};
use exit::Exit;
use outlast::SessionId;
use output::Output;
pub(crate) use output::remark;
use tokio::time::Instant;

use crate::{
    client::{Client, refusal},
    daemon::{self, Home},
};

/// Runs commands as jobs that outlast their caller, and tells their session once how they ended.
#[derive(Parser)]
#[command(name = "outlast", version, after_help = format!("{}\n\n{}", help::MAIN, exit::HELP))]
struct Cli {
    /// The state directory [default: $XDG_STATE_HOME/outlast, else ~/.local/state/outlast]
    #[arg(long, global = true, env = "OUTLAST_DIR", help_heading = "Global options")]
    dir: Option<PathBuf>,
    /// The session to act as [default: named after the git root, else this directory]
    #[arg(long, global = true, env = "OUTLAST_SESSION", help_heading = "Global options")]
    #[arg(value_name = "NAME")]
    session: Option<SessionId>,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    #[command(subcommand)]
    mode: Mode,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Mode {
    #[command(flatten)]
    Client(Box<Verb>),
    /// Run the daemon in the foreground. Other verbs start one by themselves
    Serve {
        /// Leave the terminal, and close stderr when ready
        #[arg(long, hide = true)]
        detach: bool,
    },
    /// Add Outlast to opencode, Claude Code or Codex
    #[command(after_help = help::SETUP)]
    Setup(setup::Setup),
    /// Print a script that completes verbs and options in a shell
    #[command(after_help = help::COMPLETIONS)]
    Completions(completions::Completions),
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Verb {
    /// Run a command in the foreground, and exit as it did
    #[command(after_help = help::RUN)]
    Run(run::Run),
    /// Start a command in the background, and print its job id
    #[command(after_help = help::START)]
    Start(start::Start),
    /// Call any tool, and print its result
    #[command(after_help = help::CALL)]
    Call(call::Call),
    /// Wait for jobs, print their results, and exit as they did
    #[command(after_help = help::WAIT)]
    Wait(wait::Wait),
    /// Watch jobs live, and detach, answer or cancel them
    Top(top::Top),
    /// Show one job
    Show(show::Show),
    /// List unfinished jobs and unacknowledged endings
    List(list::List),
    /// Print a job's output
    Logs(logs::Logs),
    /// Write a line to the stdin of a job that was started with --stdin or --pty
    #[command(after_help = help::SEND)]
    Send(send::Send),
    /// Move foreground jobs to the background
    Detach(detach::Detach),
    /// Stop jobs, and return when they are gone
    Cancel(cancel::Cancel),
    /// Print the session's unacknowledged notices
    Inbox(inbox::Inbox),
    /// Take notices out of the inbox
    Ack(ack::Ack),
    /// Answer a request for permission, or a tool's question
    #[command(after_help = help::ANSWER)]
    Answer(answer::Answer),
    /// List the active tools. --json adds their schemas
    Tools(tools::Tools),
    /// Serve the tools to an agent, as an MCP server on stdin and stdout
    Mcp(mcp::Mcp),
    /// Read the config again and activate its plugins. No job is touched
    Reload(reload::Reload),
    /// Show the daemon, and start it if need be
    #[command(after_help = help::STATUS)]
    Status(status::Status),
    /// Remove old finished jobs and their logs, in every session
    #[command(after_help = help::PRUNE)]
    Prune(prune::Prune),
    /// Stop the daemon. Shell jobs go on, and the next daemon picks them up
    Stop(stop::Stop),
    /// Wake an idle agent when its session has a notice. Its host runs this as a hook
    #[command(hide = true)]
    Wake(wake::Wake),
    /// Stand in for opencode's shell. Its plugin runs this
    #[command(hide = true)]
    Shim(shim::Shim),
    /// Print the next notices for opencode's plugin
    #[command(hide = true)]
    Relay,
}

impl Verb {
    async fn run(self, client: &Client, out: Output) -> Result<Exit> {
        match self {
            Self::Run(verb) => verb.run(client, out).await,
            Self::Start(verb) => verb.run(client, out).await,
            Self::Call(verb) => verb.run(client, out).await,
            Self::Answer(verb) => verb.run(client).await,
            Self::Tools(verb) => verb.run(client, out).await,
            Self::Wait(verb) => verb.run(client, out).await,
            Self::Top(verb) => verb.run(client, out).await,
            Self::Show(verb) => verb.run(client, out).await,
            Self::List(verb) => verb.run(client, out).await,
            Self::Logs(verb) => verb.run(client).await,
            Self::Send(verb) => verb.run(client).await,
            Self::Detach(verb) => verb.run(client, out).await,
            Self::Cancel(verb) => verb.run(client, out).await,
            Self::Inbox(verb) => verb.run(client, out).await,
            Self::Ack(verb) => verb.run(client).await,
            Self::Mcp(verb) => verb.run(client).await,
            Self::Reload(verb) => verb.run(client, out).await,
            Self::Status(verb) => verb.run(client, out).await,
            Self::Prune(verb) => verb.run(client, out).await,
            Self::Stop(verb) => verb.run(client).await,
            Self::Wake(verb) => verb.run(client).await,
            Self::Shim(verb) => verb.run(client).await,
            Self::Relay => relay::run(client, out).await,
        }
    }
}

pub(crate) fn main() -> ExitCode {
    match Cli::parse_from(shim::arguments()).run() {
        Ok(exit) => exit.into(),
        Err(error) if error.is::<output::Closed>() => Exit::BROKEN_PIPE.into(),
        Err(error) => {
            remark(format_args!("{error:#}"));
            if refusal(&error) == Some("unknown_job") {
                remark("a name counts only in its own session; `outlast list -aA` gives every id");
            }
            Exit::ERROR.into()
        }
    }
}

impl Cli {
    fn run(self) -> Result<Exit> {
        let directory = self.dir.map_or_else(place::default_directory, Ok)?;
        let verb = match self.mode {
            Mode::Serve { detach } => return daemon::serve(&directory, detach).map(|()| Exit::OK),
            Mode::Setup(verb) => return verb.run(&directory, Output { json: self.json }),
            Mode::Completions(verb) => return verb.run(),
            Mode::Client(verb) => verb,
        };
        let session = self.session.map_or_else(place::default_session, Ok)?;
        let client = Client::new(Home::prepare(&directory)?, session, place::may_autostart());
        let threads = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let exit = threads.block_on(verb.run(&client, Output { json: self.json }));
        // A write to a stalled stdout must not keep the process alive.
        threads.shutdown_background();
        exit
    }
}

/// The moment that is `limit` from now, or a century from now if that is sooner.
fn deadline(limit: Duration) -> Instant {
    Instant::now() + limit.min(Duration::from_hours(100 * 365 * 24))
}
