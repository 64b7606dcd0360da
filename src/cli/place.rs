//! Finding the state directory, the project and the session from this process's environment.

use std::{
    env, fs,
    io::Read as _,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use outlast_client::{Home, path_hash};
use outlast_protocol::{SessionId, text};

/// Creates the state directory, or makes it private if it can, as the runtime will when it opens it.
pub(crate) fn home(directory: &Path) -> Result<Home> {
    outlast_storage::make_private(directory)
        .with_context(|| format!("cannot use the state directory {}", directory.display()))?;
    Ok(Home::prepare(directory)?)
}

/// Where the program of this name is installed: beside the real file of the running one.
pub(crate) fn program_beside(name: &str) -> Result<PathBuf> {
    let own = env::current_exe().context("cannot find this program")?;
    // If an upgrade has replaced the file, the path leads nowhere, but its directory is still right.
    let own = outlast_system::files::canonical(&own).unwrap_or(own);
    Ok(own.with_file_name(format!("{name}{}", env::consts::EXE_SUFFIX)))
}

/// The git root, else this directory.
pub(crate) fn project_root() -> Result<PathBuf> {
    let here = env::current_dir().context("cannot find the current directory")?;
    Ok(outlast_plugins::project::root_of(&here).into())
}

/// Where Claude Code names its conversation, to its commands, hooks and MCP servers.
pub(crate) const CLAUDE_SESSION: &str = "CLAUDE_CODE_SESSION_ID";

/// The conversation of the agent that runs this command. `OUTLAST_CONVERSATION`, which our plugins
/// set, comes first. Codex comes before Claude Code, because when both are set, Claude Code has
/// usually started Codex.
pub(super) fn conversation() -> Result<Option<SessionId>> {
    let variables = ["OUTLAST_CONVERSATION", "CODEX_THREAD_ID", CLAUDE_SESSION];
    variables.into_iter().find_map(|variable| session_in(variable).transpose()).transpose()
}

/// Whether this process is in a sandbox that an agent made for one command, and that ends with that
/// command.
pub(super) fn is_in_temporary_sandbox() -> bool {
    const CODEX: &[u8] = b"codex-linux-sandbox\0";
    let mut init = [0; CODEX.len()];
    let _ = fs::File::open("/proc/1/cmdline").and_then(|mut file| file.read_exact(&mut init));
    init == CODEX || env::var_os("SANDBOX_RUNTIME").is_some()
}

pub(crate) fn session_in(variable: &'static str) -> Result<Option<SessionId>> {
    let name = env::var(variable).ok().filter(|name| !name.is_empty());
    name.map(|name| name.parse().context(variable)).transpose()
}

/// The project's name, and a hash that tells it from others of that name.
pub(super) fn project_session() -> Result<SessionId> {
    let root = project_root().context("cannot name a session after this directory")?;
    let name = root.file_name().unwrap_or("root".as_ref()).to_string_lossy();
    Ok(format!("{}-{}", text::one_line(&name, 64), path_hash(&root, 8)).parse()?)
}
