//! What the processes that an agent starts as hooks or plugins have in common.

use std::{
    env, io,
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context as _, Result};
use outlast_client::{Client, Home};

/// Reads the event that an agent gives a hook on stdin.
pub(super) fn hook_input<T: serde::de::DeserializeOwned>() -> Result<T> {
    serde_json::from_reader(io::stdin().lock())
        .context("stdin is not the JSON that a hook is given")
}

/// A client whose requests fail with [`Closed`](outlast_client::Error::Closed) once `wait` has
/// returned. `wait` runs on its own thread.
pub(super) fn closing_after(
    client: &Client,
    wait: impl FnOnce() + Send + 'static,
) -> Result<Client> {
    let (client, closer) = client.closable()?;
    let watch = move || {
        wait();
        closer.close();
    };
    thread::Builder::new().spawn(watch).context("cannot start a thread")?;
    Ok(client)
}

/// A command that runs this program with `arguments`, and keeps running after this process exits.
/// Its stderr goes to the daemon's log.
pub(super) fn detached_command(client: &Client, arguments: &[&str]) -> io::Result<Command> {
    let log = Home::private_file().append(true).open(client.home().log())?;
    let mut command = Command::new(env::current_exe()?);
    command.args(arguments).arg("--dir").arg(&client.home().directory);
    command.arg(format!("--session={}", client.session()));
    outlast_system::daemon::set_apart(&mut command);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
    Ok(command)
}
