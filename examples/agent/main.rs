//! A small terminal agent that embeds Outlast, for any OpenAI-compatible or Anthropic endpoint.
//!
//! ```sh
//! cargo run --example agent -- --help
//! ```
//!
//! This file sets the runtime up. `chat` decides when a turn starts, and `agent` runs one.

mod agent;
mod chat;
mod model;
mod terminal;
mod transcript;

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use outlast::{
    Generation, Permission, Runtime, Shutdown,
    execute::Execute,
    jobs::Jobs,
    shell::{Keeper, Shell},
    subagent::Subagents,
};

use crate::{agent::Agent, chat::Chat, model::Model, terminal::Terminal};

/// A terminal agent whose jobs outlast it. With piped input, each line is a message, and it exits
/// once its jobs have ended.
#[derive(Parser)]
#[command(after_help = terminal::KEYS)]
struct Options {
    #[command(flatten)]
    model: model::Options,
    /// Where jobs and transcripts are kept
    #[arg(long, env = "AGENT_DIR", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target/example-agent"))]
    dir: PathBuf,
    /// The conversation to start or go on with
    #[arg(long, default_value = "main")]
    session: String,
    /// Run shell commands without asking
    #[arg(long)]
    yes: bool,
}

fn main() -> anyhow::Result<ExitCode> {
    // Each shell job's keeper is this same program, started again. In a keeper this never returns.
    outlast::keeper::run_if_requested();
    run(Options::parse())
}

#[tokio::main]
async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let terminal = Terminal::default();
    let agent =
        Agent::new(Model::new(options.model)?, options.dir.join("transcripts"), terminal.clone());
    let shell = Shell::new(Keeper::current_exe()?).withhold([model::KEY_VARIABLE]);
    let subagents = Subagents::new(agent.clone());

    let runtime = Runtime::builder(options.dir.join("state"))
        .recoverer(shell.clone())
        .recoverer(subagents.clone())
        .permission(move |request| async move {
            let asks = !options.yes && request.job.command.is_some();
            if asks { Permission::Ask } else { Permission::Allow }
        })
        .open()
        .await?;
    let plugins = [
        Generation::new("shell", 1, shell),
        Generation::new("jobs", 1, Jobs),
        Generation::new("execute", 1, Execute::default()),
        Generation::new("subagent", 1, subagents),
    ];
    let activation = runtime.activate(plugins).await?;
    anyhow::ensure!(activation.failed.is_empty(), "plugins failed: {:?}", activation.errors);

    let outcome = Chat::new(agent, runtime.session(options.session)?, terminal).run().await;
    runtime.shutdown(Shutdown::LeaveJobs).await?;
    outcome
}
