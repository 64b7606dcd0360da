//! The arguments of the verbs that need an async runtime or a large crate.
//!
//! Both programs parse them, so that help and mistakes are the same. Only `outlast-full` runs them.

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
    /// Leave the terminal, and close stderr when ready
    #[arg(long, hide = true)]
    pub(crate) detach: bool,
}

#[derive(Args)]
pub(crate) struct Mcp {
    /// Answer each call within this long, if need be from the background. 0 is no limit
    #[arg(long, value_name = "DUR", value_parser = parse_duration, default_value = "50s")]
    pub(crate) background_after: Duration,
}

#[derive(Args)]
pub(crate) struct Top {
    /// Begin with the jobs of every session
    #[arg(long, short = 'A')]
    pub(crate) all_sessions: bool,
    /// Begin with every session's jobs that run in this git root, else in this directory
    #[arg(long, short, conflicts_with = "all_sessions")]
    pub(crate) project: bool,
}

#[derive(Args)]
pub(crate) struct Setup {
    pub(crate) host: Host,
    /// Show the changes, and make none
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Take Outlast out again
    #[arg(long)]
    pub(crate) remove: bool,
    /// Change the config of this git root, else this directory, and not the user's
    #[arg(long)]
    pub(crate) project: bool,
    /// Leave Claude Code's own Bash calls alone
    #[arg(long)]
    pub(crate) no_bash: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Host {
    /// A plugin that runs opencode's calls as jobs
    Opencode,
    /// Claude Code: its Bash calls as jobs, the MCP server, and hooks that wake the session
    Claude,
    /// The MCP server, and a hook that wakes the thread
    Codex,
    /// An extension that runs pi's bash calls as jobs
    Pi,
}

#[derive(Subcommand)]
pub(crate) enum Remote {
    /// Try the login, the directory and the engine, and say what to mend
    Check {
        /// The NAME of a [remote.NAME] in the config
        name: String,
    },
}

#[derive(Args)]
pub(crate) struct Completions {
    pub(crate) shell: clap_complete::Shell,
}
