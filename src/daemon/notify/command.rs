//! One run of the `[notify]` command. A job's text reaches the script only through stdin and a
//! variable, and never becomes part of the script.

use std::{path::PathBuf, process::Stdio};

use anyhow::{Context as _, Result, bail, ensure};
use outlast::Notice;
use outlast_protocol::{internal::NoticeInternals as _, text, units::format_duration};
use outlast_system::{Order, group::Group, shell};
use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _},
    process::{Child, Command},
};

use crate::config::NotifyTable;

/// How many bytes of a failed command's stderr go into the daemon's log.
const MAX_STDERR: usize = 1024;

/// Runs the command for one notice. A failure is logged, and the command is not retried.
pub(super) async fn run(table: NotifyTable, directory: PathBuf, notice: Notice) {
    let mut complaint = Vec::new();
    if let Err(error) = attempt(&table, directory, &notice, &mut complaint).await {
        let stderr = text::one_line(&String::from_utf8_lossy(&complaint), MAX_STDERR);
        tracing::warn!(notice = %notice.id, stderr, "the [notify] command failed: {error:#}");
    }
}

async fn attempt(
    table: &NotifyTable,
    directory: PathBuf,
    notice: &Notice,
    complaint: &mut Vec<u8>,
) -> Result<()> {
    let json = serde_json::to_string(notice)? + "\n";
    let program = shell::program_for_config();
    let arguments = shell::arguments(&program, table.command.clone().into());
    let mut command = Command::new(&program);
    command.args(arguments.map_err(anyhow::Error::msg)?).current_dir(&directory);
    command.env("OUTLAST_SUMMARY", notice.sentence());
    // An `outlast` in the script acts on this notice's session, and does not undo `outlast stop`.
    command.env("OUTLAST_DIR", &directory).env("OUTLAST_SESSION", notice.session.as_str());
    command.env("OUTLAST_NO_AUTOSTART", "1");
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let (group, child) = Group::spawn(&mut command)
        .with_context(|| format!("cannot start {}", program.display()))?;
    let mut script = Script(child, group);
    let (mut stdin, mut stderr) =
        script.0.stdin.take().zip(script.0.stderr.take()).context("it has no pipes")?;

    let feed = async move {
        // The script does not have to read its stdin.
        let _ = stdin.write_all(json.as_bytes()).await;
    };
    let listen = async {
        let mut piece = [0; 4096];
        while let Ok(length @ 1..) = stderr.read(&mut piece).await {
            complaint.extend(piece[..length].iter().take(MAX_STDERR - complaint.len()));
        }
    };
    // Wait only for the script's own exit. A process that it leaves running may keep the pipes
    // open.
    let pipes = async {
        tokio::join!(feed, listen);
        std::future::pending().await
    };
    let status = tokio::select! {
        biased;
        () = tokio::time::sleep(table.timeout()) => {
            bail!("it was killed after {}", format_duration(table.timeout()))
        }
        never = pipes => never,
        status = script.0.wait() => status?,
    };
    ensure!(status.success(), "{status}");
    Ok(())
}

/// A script that is killed, with its process group, if it is dropped before it has exited.
struct Script(Child, Group);

impl Drop for Script {
    fn drop(&mut self) {
        // A child has an id only until it is reaped. Until then, the id cannot have passed to
        // another process.
        if self.0.id().is_some() {
            self.1.tell(Order::Kill);
        }
    }
}
