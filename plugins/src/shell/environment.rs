//! The environment that a job gets.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
};

use outlast_actors::{Caller, OsText};
use outlast_system::processes;
use wildmatch::WildMatch;

use super::wire::StdinMode;

/// Nobody is there to leave a pager or an editor. `false` fails the command, where `true` would let
/// a commit or a rebase go ahead unedited.
const NO_SCREENS: [(&str, &str); 8] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_SEQUENCE_EDITOR", "false"),
];

/// Variables that set one program's own pager or editor. They would override [`NO_SCREENS`].
const OWN_SCREENS: [&str; 13] = [
    "AWS_PAGER",
    "BAT_PAGER",
    "DELTA_PAGER",
    "GH_PAGER",
    "PSQL_PAGER",
    "GH_EDITOR",
    "HGEDITOR",
    "JJ_EDITOR",
    "KUBE_EDITOR",
    "PSQL_EDITOR",
    "SUDO_EDITOR",
    "SVN_EDITOR",
    "SYSTEMD_EDITOR",
];

/// Without a terminal, nobody can answer a prompt for credentials either. `None` removes a variable.
/// `GIT_ASKPASS` stays, since it is a common way to supply a token with no prompt.
const NO_PROMPTS: [(&str, Option<&str>); 6] = [
    ("GIT_TERMINAL_PROMPT", Some("0")),
    ("GCM_INTERACTIVE", Some("never")),
    ("SSH_ASKPASS_REQUIRE", Some("never")),
    ("SSH_ASKPASS", None),
    ("SUDO_ASKPASS", None),
    ("DEBIAN_FRONTEND", Some("noninteractive")),
];

/// Python, GNU Fortran and Apple's Foundation hold back what they print to a pipe, unless told not to.
const UNBUFFERED: [(&str, &str); 3] = [
    ("PYTHONUNBUFFERED", "1"),
    ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y"),
    ("NSUnbufferedIO", "YES"),
];

/// This process's directory, environment, umask and limit on open files, for a call that another
/// process will run. Reading the umask changes it for an instant, so call this before other threads
/// create files.
pub fn current_caller() -> Caller {
    let mut caller = Caller::default().env(env::vars_os());
    caller.cwd = env::current_dir().ok();
    caller.umask = Some(processes::umask());
    caller.open_files = processes::open_files();
    caller
}

/// A job's variables.
#[derive(Default)]
pub(super) struct Environment {
    pub(super) variables: BTreeMap<OsString, OsString>,
    /// The names of the variables to set to the path of the job's terminal, once it has one.
    pub(super) terminal_names: Vec<String>,
    /// The caller's own pagers and editors. They are restored if a person's terminal shows the job.
    pub(super) if_attended: Vec<(String, Option<OsText>)>,
}

impl Environment {
    /// The caller's variables without the withheld ones. Programs are set to print without
    /// buffering, and to fail where they would open a pager, an editor or a prompt.
    pub(super) fn inherited(caller: &Caller, withheld: &[WildMatch], stdin: StdinMode) -> Self {
        let mut variables: BTreeMap<OsString, OsString> = match &caller.env {
            Some(pairs) => {
                pairs.iter().cloned().map(|(name, value)| (name.into(), value.into())).collect()
            }
            None => env::vars_os().collect(),
        };
        variables.retain(|name, _| {
            !withheld.iter().any(|pattern| pattern.matches(&name.to_string_lossy()))
        });
        for (name, value) in UNBUFFERED {
            variables.entry(name.into()).or_insert(value.into());
        }
        let mut this = Self { variables, ..Self::default() };
        let has_terminal = stdin == StdinMode::Terminal;
        let screens = NO_SCREENS.map(|(name, value)| (name, Some(value)));
        for (name, value) in screens.into_iter().chain(OWN_SCREENS.map(|name| (name, None))) {
            let own = this.replace(name, value).map(Into::into);
            this.if_attended.extend(has_terminal.then(|| (name.into(), own)));
        }
        let had_ssh_terminal = this.replace("SSH_TTY", None).is_some();
        this.replace("GPG_TTY", None);
        if has_terminal {
            this.terminal_names.push("GPG_TTY".into());
            this.terminal_names.extend(had_ssh_terminal.then(|| "SSH_TTY".into()));
            this.describe_terminal();
        } else {
            for (name, value) in NO_PROMPTS {
                this.replace(name, value);
            }
        }
        this
    }

    /// Replaces the variables that describe the caller's terminal, since the job has its own.
    fn describe_terminal(&mut self) {
        self.replace("COLUMNS", None);
        self.replace("LINES", None);
        let kind = self.variables.entry("TERM".into()).or_default();
        if ["", "dumb", "unknown"].iter().any(|none| kind == none) {
            *kind = "xterm-256color".into();
        }
    }

    fn replace(&mut self, name: &str, value: Option<&str>) -> Option<OsString> {
        match value {
            Some(value) => self.variables.insert(name.into(), value.into()),
            None => self.variables.remove(OsStr::new(name)),
        }
    }

    pub(super) fn home(&self) -> Option<&OsString> {
        ["HOME", "USERPROFILE"].into_iter().find_map(|name| self.variables.get(OsStr::new(name)))
    }

    /// Sets a variable, and cancels any later change that was planned for it.
    pub(super) fn set(&mut self, name: OsString, value: OsString) {
        self.terminal_names.retain(|other| name != other.as_str());
        self.if_attended.retain(|(other, _)| name != other.as_str());
        self.variables.retain(|other, _| !processes::is_same_variable(other, &name));
        self.variables.insert(name, value);
    }
}
