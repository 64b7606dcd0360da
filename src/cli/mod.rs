//! The command line. Each verb has a file, with its arguments and what it prints.

mod ack;
pub(crate) mod answer;
mod attach;
mod call;
mod cancel;
mod claude;
mod commentary;
mod detach;
mod exit;
mod failure;
mod feed;
mod foreground;
mod foreground_call;
pub(crate) mod heavy;
mod help;
mod helpers;
mod hook_process;
mod inbox;
mod keyboard;
mod link;
mod list;
mod logs;
mod options;
pub(crate) mod output;
pub(crate) mod place;
mod plain;
mod printing;
mod prune;
mod race;
mod relay;
mod reload;
mod restart;
mod run;
mod send;
mod several;
mod shim;
mod show;
mod signals;
mod start;
mod status;
mod stop;
mod table;
mod terminal;
mod tools;
mod usage;
mod wait;
mod wake;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::{Parser, Subcommand};
pub(crate) use exit::Exit;
use heavy::Heavy;
use outlast_client::{Client, Home, Program};
use outlast_protocol::SessionId;
pub(crate) use output::{Output, remark};

/// How long to wait for a silent daemon after a verb's time is up, or after the user has asked to
/// stop.
pub(crate) const GRACE: Duration = Duration::from_secs(3);

const DIRECTORY_VARIABLE: &str = "OUTLAST_DIR";
const SESSION_VARIABLE: &str = "OUTLAST_SESSION";

/// Run commands as jobs that outlast their caller, with one notice for each ending.
#[derive(Parser)]
#[command(name = "outlast", version, after_help = format!("{}\n\n{}", help::MAIN, exit::HELP))]
pub(crate) struct Cli {
    /// The state directory [default: $XDG_STATE_HOME/outlast, else ~/.local/state/outlast]
    #[arg(long, global = true, env = DIRECTORY_VARIABLE, help_heading = "Global options")]
    dir: Option<PathBuf>,
    /// The session that jobs and notices belong to [default: the agent's conversation, or else one
    /// named after the project]
    #[arg(long, global = true, env = SESSION_VARIABLE, help_heading = "Global options")]
    #[arg(value_name = "NAME")]
    session: Option<SessionId>,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Verb {
    /// Run a command in the foreground, and exit with its exit code
    #[command(after_help = help::RUN)]
    Run(run::Run),
    /// Start a command in the background, and print its job id
    #[command(after_help = help::START)]
    Start(start::Start),
    /// Stop a job, start it again with the same options, and print the new id
    #[command(after_help = help::RESTART)]
    Restart(restart::Restart),
    /// Call any tool, and print its result
    #[command(after_help = help::CALL)]
    Call(call::Call),
    /// Wait for jobs to end, print their results, and exit with their exit code
    #[command(after_help = help::WAIT)]
    Wait(wait::Wait),
    /// Watch jobs live, and detach, answer or cancel them
    Top(heavy::Top),
    /// Show one job
    Show(show::Show),
    /// List the jobs that are unfinished, or whose ending is not yet acknowledged
    List(list::List),
    /// Print or search the output of jobs
    #[command(after_help = help::LOGS)]
    Logs(logs::Logs),
    /// Send a line or keys to a job that was started with --stdin or --pty
    #[command(after_help = help::SEND)]
    Send(send::Send),
    /// Connect this terminal to a job that was started with --pty
    #[command(after_help = help::ATTACH)]
    Attach(attach::Attach),
    /// Move foreground jobs to the background
    Detach(detach::Detach),
    /// Stop jobs, and return when they are gone
    Cancel(cancel::Cancel),
    /// Print the session's unacknowledged notices
    Inbox(inbox::Inbox),
    /// Acknowledge notices, which takes them out of the inbox
    Ack(ack::Ack),
    /// Answer a request for permission, or a tool's question
    #[command(after_help = help::ANSWER)]
    Answer(answer::Answer),
    /// List the active tools. --json adds their schemas
    Tools(tools::Tools),
    /// Serve the tools to an agent, as an MCP server on stdin and stdout
    Mcp(heavy::Mcp),
    /// Read the config again and apply it. Running jobs are not affected
    Reload(reload::Reload),
    /// Check a machine or a cluster that jobs can run on
    #[command(subcommand)]
    Remote(heavy::Remote),
    /// Show the daemon's status. This starts the daemon if it is not running
    #[command(after_help = help::STATUS)]
    Status(status::Status),
    /// Remove old finished jobs and their logs, in every session
    #[command(after_help = help::PRUNE)]
    Prune(prune::Prune),
    /// Stop the daemon. Shell jobs keep running, and the next daemon picks them up
    Stop(stop::Stop),
    /// Wake an idle agent when its session has a notice. The agent runs this as a hook
    #[command(hide = true)]
    Wake(wake::Wake),
    /// The commands that Claude Code runs from its hooks and its shell prefix
    #[command(hide = true, subcommand)]
    Claude(claude::Claude),
    /// Run a script as a job, in place of opencode's shell. The opencode plugin runs this
    #[command(hide = true)]
    Shim(shim::Shim),
    /// Print the next notices for opencode's plugin
    #[command(hide = true)]
    Relay,
    /// Run the daemon in the foreground. Other commands start it when they need it
    Serve(heavy::Serve),
    /// Add Outlast to opencode, Claude Code, Codex or pi
    #[command(after_help = help::SETUP)]
    Setup(heavy::Setup),
    /// Print a script that gives your shell tab completion
    #[command(after_help = help::COMPLETIONS)]
    Completions(heavy::Completions),
}

/// What a program does with a heavy verb.
type RunHeavy = fn(Heavy, &Invocation) -> Result<Exit>;

impl Verb {
    fn run(self, invocation: &Invocation, run_heavy: RunHeavy) -> Result<Exit> {
        let (client, out) = (|| invocation.client(), invocation.out);
        let keyed = |key: &_| invocation.client_for_key(key);
        match self {
            Self::Run(verb) => keyed(&verb.job.key).and_then(|it| verb.run(&it, out)),
            Self::Start(verb) => keyed(&verb.job.key).and_then(|it| verb.run(&it, out)),
            Self::Call(verb) => keyed(&verb.key).and_then(|it| verb.run(&it, out)),
            Self::Restart(verb) => verb.run(&client()?, out),
            Self::Answer(verb) => verb.run(&client()?),
            Self::Tools(verb) => verb.run(&client()?, out),
            Self::Wait(verb) => verb.run(&client()?, out),
            Self::Show(verb) => verb.run(&client()?, out),
            Self::List(verb) => verb.run(&client()?, out),
            Self::Logs(verb) => verb.run(&client()?),
            Self::Send(verb) => verb.run(&client()?),
            Self::Attach(verb) => verb.run(&client()?),
            Self::Detach(verb) => verb.run(&client()?, out),
            Self::Cancel(verb) => verb.run(&client()?, out),
            Self::Inbox(verb) => verb.run(&client()?, out),
            Self::Ack(verb) => verb.run(&client()?),
            Self::Reload(verb) => verb.run(&client()?, out),
            Self::Status(verb) => verb.run(&client()?, out),
            Self::Prune(verb) => verb.run(&client()?, out),
            Self::Stop(verb) => verb.run(&client()?, out),
            Self::Wake(verb) => verb.run(&client()?),
            Self::Claude(verb) => verb.run(&client()?),
            Self::Shim(verb) => verb.run(&client()?),
            Self::Relay => relay::run(&client()?, out),
            Self::Serve(verb) => run_heavy(Heavy::Serve(verb), invocation),
            Self::Mcp(verb) => run_heavy(Heavy::Mcp(verb), invocation),
            Self::Top(verb) => run_heavy(Heavy::Top(verb), invocation),
            Self::Setup(verb) => run_heavy(Heavy::Setup(verb), invocation),
            Self::Remote(verb) => run_heavy(Heavy::Remote(verb), invocation),
            Self::Completions(verb) => run_heavy(Heavy::Completions(verb), invocation),
        }
    }
}

/// What every verb is given: the global options, and the `outlast` program.
pub(crate) struct Invocation {
    pub(crate) directory: PathBuf,
    pub(crate) out: Output,
    session: Option<SessionId>,
    outlast: Program,
}

impl Invocation {
    /// A client for the session that `--session` names. Without that, it is for the conversation of
    /// the agent that runs this command, or else for the project.
    pub(crate) fn client(&self) -> Result<Client> {
        let project = self.project_client()?;
        if self.session.is_none()
            && let Some(conversation) = place::conversation()?
        {
            return Ok(project.acting_as(conversation).with_fallback(project.session().clone()));
        }
        Ok(project)
    }

    /// A key is unique only within a session. So a call with `--key` ignores the agent's
    /// conversation, and a script finds the same job whoever runs it.
    fn client_for_key(&self, key: &Option<String>) -> Result<Client> {
        if key.is_some() { self.project_client() } else { self.client() }
    }

    pub(crate) fn project_client(&self) -> Result<Client> {
        let session = self.session.clone().map_or_else(place::project_session, Ok)?;
        let client =
            Client::new(place::home(&self.directory)?, session).lending(self.outlast.clone());
        Ok(if Program::may_autostart() { client.autostart(self.outlast.clone()) } else { client })
    }
}

/// Runs the verb on the command line. `outlast` is the program that starts daemons and keepers.
pub(crate) fn main(outlast: Program, run_heavy: RunHeavy) -> Exit {
    outlast_system::daemon::greet_starter();
    let Cli { dir, session, json, verb } = match usage::parse(shim::arguments()) {
        Ok(cli) => cli,
        Err(exit) => return exit,
    };
    let directory = dir.map_or_else(Home::default_directory, Ok).map_err(Into::into);
    let outcome = directory.and_then(|directory| {
        verb.run(&Invocation { directory, out: Output { json }, session, outlast }, run_heavy)
    });
    report(outcome, Output { json })
}

/// Prints a verb's error, if it has one, and gives its exit code.
fn report(outcome: Result<Exit>, out: Output) -> Exit {
    match outcome {
        Ok(exit) => exit,
        Err(error) if error.is::<output::Closed>() => Exit::BROKEN_PIPE,
        Err(error) => {
            out.error(&error);
            Exit::after(&error)
        }
    }
}

/// The moment that is `limit` from now, or a century from now if that is sooner.
fn deadline(limit: Duration) -> Instant {
    Instant::now() + limit.min(Duration::from_hours(100 * 365 * 24))
}
