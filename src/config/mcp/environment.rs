//! The environment that MCP servers get: that of the process which last loaded the config.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::Path,
};

use wildmatch::WildMatch;

use crate::mcp::SERVER_OF;

/// These are never passed on, because they would tie a server to the job or the conversation that
/// ran `reload`.
const CALLERS_OWN: [&str; 3] = ["OUTLAST_JOB", "OUTLAST_SESSION", "OUTLAST_CONVERSATION"];

/// These differ from one terminal window to the next, which is no reason to restart a server.
const PER_TERMINAL: [&str; 22] = [
    "_",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "COLUMNS",
    "LINES",
    "TERM*",
    "COLORTERM",
    "*TTY",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "TMUX*",
    "STY",
    "WINDOW*",
    "*_SESSION_ID",
    "*_WINDOW_ID",
    "*_PANE*",
    "*_PID",
    "GNOME_TERMINAL_*",
    "STARSHIP_*",
    "ATUIN_*",
    "OUTLAST_*",
];

#[derive(Clone)]
pub(crate) struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// The environment for the servers of the daemon that owns `directory`.
    pub(crate) fn new(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        directory: &Path,
    ) -> Self {
        let mut variables: BTreeMap<_, _> = variables.into_iter().collect();
        variables.insert(SERVER_OF.into(), directory.into());
        Self(variables).without(&CALLERS_OWN)
    }

    pub(super) fn get(&self, name: &str) -> Option<String> {
        self.0.get(OsStr::new(name)).map(|value| value.to_string_lossy().into_owned())
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }

    /// Leaves out the names that match, where `*` is any text.
    pub(crate) fn without(&self, patterns: &[impl AsRef<str>]) -> Self {
        let patterns: Vec<_> = patterns.iter().map(|it| WildMatch::new(it.as_ref())).collect();
        let mut kept = self.0.clone();
        kept.retain(|name, _| !patterns.iter().any(|it| it.matches(&name.to_string_lossy())));
        Self(kept)
    }

    /// The variables whose change restarts a server.
    pub(crate) fn stable(&self) -> Vec<(OsString, OsString)> {
        self.without(&PER_TERMINAL).0.into_iter().collect()
    }
}
