//! How the system's `ssh` is run, and what its complaints mean.

use std::{env, ffi::OsString, io, process::Stdio};

use tempfile::TempDir;
use tokio::process::Command;

use super::settings::Place;

/// Options that come before `ssh_args`. ssh uses the first value that it is given, so the user
/// cannot change these.
const BINDING: [&str; 7] = [
    "BatchMode=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "ForwardX11=no",
    "EscapeChar=none",
];
/// These follow `ssh_args`, which can change them. Without keepalives a cut link goes unnoticed.
const DEFAULTS: [&str; 3] = ["ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=3"];

/// The only variables of the host that a local Slurm gets, since it passes its environment on to
/// the job.
const LOCAL_VARIABLES: [&str; 6] = ["HOME", "PATH", "USER", "LOGNAME", "SHELL", "SLURM_CONF"];

/// A way to run programs at a place, over one shared connection.
pub(super) struct Ssh {
    place: Place,
    /// The socket of the SSH agent, if not the host's own.
    agent: Option<OsString>,
    /// Whether we use a shared connection that the user has opened, perhaps with a second factor.
    is_borrowed: bool,
    /// A directory for the socket of our own shared connection.
    pub(super) scratch: TempDir,
}

impl Ssh {
    pub(super) async fn new(place: Place, agent: Option<OsString>) -> io::Result<Self> {
        // Not TMPDIR, which can be too long for a socket.
        let scratch = tempfile::Builder::new().prefix("outlast-ssh-").tempdir_in("/tmp")?;
        let mut ssh = Self { place, agent, is_borrowed: false, scratch };
        if let Some(destination) = &ssh.place.ssh {
            let mut check = ssh.command("ssh");
            check.args(&ssh.place.ssh_args).args(["-O", "check", "--", destination]);
            ssh.is_borrowed = check.output().await?.status.success();
        }
        Ok(ssh)
    }

    /// Returns `ssh` and its arguments, up to the command, or `None` if the place is this machine.
    /// With `leads`, this ssh opens the shared connection, which lasts until it exits.
    pub(super) fn words(&self, leads: bool) -> Option<Vec<String>> {
        let destination = self.place.ssh.clone()?;
        let socket = format!("ControlPath={}/socket", self.scratch.path().display());
        let sharing = match (self.is_borrowed, leads) {
            (true, _) => vec!["ControlMaster=no"],
            (false, true) => vec!["ControlMaster=yes", "ControlPersist=no", &socket],
            (false, false) => vec!["ControlMaster=no", &socket],
        };
        let option = |option: &str| format!("-o{option}");
        let mut words = vec!["ssh".to_owned()];
        words.extend(BINDING.into_iter().chain(sharing).map(option));
        words.extend(self.place.ssh_args.clone());
        words.extend(DEFAULTS.map(option));
        words.extend(["--".into(), destination]);
        Some(words)
    }

    /// A shell at the place, which reads its script from stdin. The login shell sees only the word `sh`.
    pub(super) fn shell(&self, leads: bool) -> Command {
        let Some(words) = self.words(leads) else {
            let kept = LOCAL_VARIABLES.into_iter().filter_map(|it| Some((it, env::var_os(it)?)));
            let mut shell = self.command("sh");
            shell.env_clear().envs(kept);
            return shell;
        };
        let mut ssh = self.command(&words[0]);
        ssh.args(&words[1..]).arg("sh");
        ssh
    }

    /// Prepares a local command for ssh, or for a program that runs ssh.
    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        outlast_system::daemon::set_apart(command.as_std_mut());
        command.kill_on_drop(true).stdin(Stdio::null());
        // The ssh that reaches a jump host is not given our options, and would ask on the terminal.
        command.env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
        command.envs(self.agent.iter().map(|socket| ("SSH_AUTH_SOCK", socket)));
        // Most systems' ssh forwards the locale, which the far side may not have.
        for (name, _) in env::vars_os() {
            if name == "LANG" || name.as_encoded_bytes().starts_with(b"LC_") {
                command.env_remove(name);
            }
        }
        command
    }
}

/// Turns what ssh printed into the reason that a login failed, with advice.
pub(super) fn explain(complaint: &str) -> String {
    const ADVICE: [(&str, &str); 7] = [
        ("Could not resolve", "The host name is unknown: check `ssh` and your ssh config"),
        (
            "IDENTIFICATION HAS CHANGED",
            "Its host key has changed. Find out why before you mend known_hosts",
        ),
        (
            "Host key verification failed",
            "Its host key is not known: log in once with ssh, and confirm that key",
        ),
        (
            "Permission denied",
            "The login was refused. Outlast cannot type a password or a passphrase: load an accepted \
             key with ssh-add, or keep a connection open with ControlMaster",
        ),
        ("Connection refused", "No ssh server answers there: check the host and the port"),
        ("timed out", "The host does not answer: check its address and your network"),
        ("connect to host", "The host cannot be reached: check its address and your network"),
    ];
    let last = complaint.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    let last = outlast_actors::text::one_line(last, 300);
    match ADVICE.iter().find(|(sign, _)| complaint.contains(sign)) {
        Some((_, advice)) => format!("{}. {advice}", last.trim_end_matches('.')),
        None if last.is_empty() => "the connection closed".into(),
        None => last,
    }
}
