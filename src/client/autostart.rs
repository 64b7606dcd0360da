//! Starting the daemon once, however many clients want it.

use std::{
    fs::{File, TryLockError},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow};
use tokio::{io::AsyncReadExt as _, net::UnixStream, process::Command};

use super::{retry::lost, transport::connect};
use crate::daemon::Home;

/// Connects to a daemon that this client, or one that raced it, has started.
pub(super) async fn start(home: &Home) -> Result<UnixStream> {
    let cannot_lock = || format!("cannot lock {}", home.directory.display());
    let lock = home.start_lock().with_context(cannot_lock)?;
    loop {
        let turn = lock.try_lock();
        if let Some(stream) = connect(&home.socket).await? {
            return Ok(stream);
        }
        match turn {
            Ok(()) => break,
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(5)).await,
            Err(TryLockError::Error(error)) => return Err(error).with_context(cannot_lock),
        }
    }
    let complaint = spawn(home, &lock).await.context("cannot start the daemon")?;
    // Even after a complaint: this daemon may have lost the directory to another.
    match (connect(&home.socket).await?, complaint.trim()) {
        (Some(stream), _) => Ok(stream),
        (None, "") => Err(lost(format!("it died as it started; see {}", home.log().display()))),
        (None, why) => {
            Err(anyhow!("cannot start the daemon: {}", why.trim_start_matches("outlast: ")))
        }
    }
}

/// Runs the daemon until it closes its stderr, by being ready or by exiting. Gives what it said.
///
/// Its stdin is the start lock, which so stays held if this client dies first.
async fn spawn(home: &Home, lock: &File) -> std::io::Result<String> {
    let mut daemon = Command::new(own_program()?)
        .args(["serve", "--detach", "--dir"])
        .arg(&home.directory)
        .env_remove("OUTLAST_SESSION")
        .stdin(lock.try_clone()?)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut said = Vec::new();
    if let Some(mut stderr) = daemon.stderr.take() {
        stderr.read_to_end(&mut said).await?;
    }
    // A client that outlives the daemon must not keep it as a zombie.
    tokio::spawn(async move { daemon.wait().await });
    Ok(String::from_utf8_lossy(&said).into_owned())
}

/// This program, even if an upgrade has replaced its file.
fn own_program() -> std::io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(if cfg!(target_os = "linux") && !path.exists() { "/proc/self/exe".into() } else { path })
}
