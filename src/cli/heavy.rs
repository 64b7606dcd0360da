//! The arguments of the verbs that need an async runtime or a large crate.
//!
//! Both programs parse them, so that both print the same help and usage errors. Only `outlast-full`
//! runs them.

use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use outlast_protocol::units::parse_duration;

#[allow(dead_code, reason = "`outlast` hands these over unread")]
pub(crate) enum Heavy {
    Serve(Serve),
    Mcp(Mcp),
    Top(Top),
    Setup(Setup),
    Remote(Remote),
    Completions(Completions),
}

#[derive(Args)]
pub(crate) struct Serve {
    /// Detach from the terminal, and close stderr when ready
    #[arg(long, hide = true)]
    pub(crate) detach: bool,
}

#[derive(Args)]
pub(crate) struct Mcp {
    /// Answer each call within this long, moving it to the background if necessary. 0 means no
    /// limit
    #[arg(long, value_name = "DUR", value_parser = parse_duration, default_value = "50s")]
    pub(crate) background_after: Duration,
}

#[derive(Args)]
pub(crate) struct Top {
    /// Show the jobs of every session
    #[arg(long, short = 'A')]
    pub(crate) all_sessions: bool,
    /// Show this project's jobs from every session. The project is the git root, or else the
    /// current directory
    #[arg(long, short, conflicts_with = "all_sessions")]
    pub(crate) project: bool,
}

#[derive(Args)]
pub(crate) struct Setup {
    /// The agent to set up
    pub(crate) host: Host,
    /// Show the changes without making them
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Remove Outlast from the agent's config
    #[arg(long)]
    pub(crate) remove: bool,
    /// Change this project's config instead of the user's. The project is the git root, or else the
    /// current directory
    #[arg(long)]
    pub(crate) project: bool,
    /// Do not run Claude Code's own Bash calls as jobs
    #[arg(long)]
    pub(crate) no_bash: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Host {
    /// Adds a plugin that runs opencode's calls as jobs
    Opencode,
    /// Runs Claude Code's Bash calls as jobs, and adds the MCP server and hooks that wake the
    /// session
    Claude,
    /// Adds the MCP server, and a hook that wakes the Codex thread
    Codex,
    /// Adds an extension that runs pi's bash calls as jobs
    Pi,
}

#[derive(Subcommand)]
pub(crate) enum Remote {
    /// Test a remote's login, directory and engine, and say what to fix
    Check {
        /// The NAME of a [remote.NAME] in the config
        name: String,
    },
}

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell to print the script for
    pub(crate) shell: clap_complete::Shell,
}
