//! Leaving the cgroup of whoever started the daemon.
//!
//! A desktop's systemd puts each terminal in a scope, and kills all that is in it when the terminal
//! closes. No fork leaves a cgroup, so the daemon asks the user's manager for a scope of its own.

use std::{
    env, fs,
    path::PathBuf,
    process::{self, Stdio},
    time::Duration,
};

use anyhow::{Context as _, Result, ensure};
use tokio::{process::Command, time};

const PATIENCE: Duration = Duration::from_secs(2);

/// Does nothing where there is no user manager. Call it before the daemon starts any other process.
pub(super) async fn leave() -> Result<()> {
    let runtime_directory = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    if !runtime_directory.is_some_and(|path| path.join("systemd/private").exists()) {
        return Ok(());
    }
    time::timeout(PATIENCE, enter_new_scope()).await.context("systemd did not answer")?
}

async fn enter_new_scope() -> Result<()> {
    // The name is random. Keepers can keep an earlier daemon's scope alive, so a name made from a
    // reused pid could be taken.
    let unit = format!("outlast-{}.scope", outlast_client::random_key()?);
    let asked = Command::new("busctl")
        .args(["--user", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"])
        .args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"])
        .args([&unit, "fail", "3"])
        .args(["PIDs", "au", "1", &process::id().to_string()])
        .args(["Description", "s", "Outlast daemon"])
        .args(["CollectMode", "s", "inactive-or-failed", "0"])
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let answer = asked.await.context("cannot run busctl")?;
    ensure!(answer.status.success(), "{}", String::from_utf8_lossy(&answer.stderr).trim());
    // The answer only says that the move is queued.
    while !fs::read_to_string("/proc/self/cgroup")?.contains(&unit) {
        time::sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}
