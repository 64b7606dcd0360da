//! A stdio server's process, which never outlives ours.

use std::{io, process::Stdio, time::Duration};

use futures::future::{join, maybe_done};
use outlast_actors::text;
use outlast_system::{
    Order,
    group::{self, Group},
};
use tokio::{
    io::AsyncReadExt as _,
    process::{Child, ChildStderr, ChildStdin, ChildStdout},
    sync::{oneshot, watch},
    time::timeout,
};

use super::Program;

/// How long a server has to exit by itself once its input has closed, and again after TERM.
const GRACE: Duration = Duration::from_secs(2);
const TAIL_BYTES: usize = 2048;

/// A running server, and its streams. Dropping `lease` starts its [`GRACE`].
pub(super) struct Process {
    pub(super) stdin: ChildStdin,
    pub(super) stdout: ChildStdout,
    pub(super) lease: oneshot::Sender<()>,
    pub(super) exit: Exit,
}

/// How a server exited, once it has.
#[derive(Clone)]
pub(super) struct Exit(watch::Receiver<Option<String>>);

impl Exit {
    /// Waits for the exit, and gives its status and the tail of the server's stderr.
    pub(super) async fn describe(&self) -> String {
        let mut exit = self.0.clone();
        let told = exit.wait_for(Option::is_some).await;
        told.ok().and_then(|told| told.clone()).unwrap_or_else(|| "it was stopped".into())
    }
}

pub(super) fn spawn(program: &Program) -> io::Result<Process> {
    let mut command = group::command(program.command.as_ref());
    if program.is_env_cleared {
        command.env_clear();
    }
    command.args(&program.args).envs(program.variables()?);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if let Some(cwd) = &program.cwd {
        command.current_dir(cwd);
    }
    let (group, mut server) = Group::spawn_tied(command.kill_on_drop(true))?;
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (server.stdin.take(), server.stdout.take(), server.stderr.take())
    else {
        unreachable!("all three streams are pipes");
    };

    let (lease, released) = oneshot::channel();
    let (tell, exit) = watch::channel(None);
    tokio::spawn(async move {
        tell.send_replace(Some(supervise(server, group, stderr, released).await));
    });
    Ok(Process { stdin, stdout, lease, exit: Exit(exit) })
}

/// Why `program` could not be run, and what to do about it.
pub(super) fn explain(program: &Program, error: &io::Error) -> String {
    let command = program.command.to_string_lossy();
    let place = program.cwd.clone().unwrap_or_default();
    let is_path = command.contains(std::path::is_separator);
    let why = match error.kind() {
        _ if program.cwd.is_some() && !place.is_dir() => {
            format!("{} is not a directory. Check `cwd`", place.display())
        }
        io::ErrorKind::NotFound if is_path && place.join(&program.command).exists() => {
            "its interpreter was not found. Check its first line, which must not end in CRLF".into()
        }
        io::ErrorKind::NotFound if command.contains(' ') => {
            "it was not found. `command` is only the program, and the rest goes in `args`".into()
        }
        io::ErrorKind::NotFound if is_path => "it was not found. Check `command`".into(),
        io::ErrorKind::NotFound => {
            "it was not found on PATH. Install it, or give its full path as `command`".into()
        }
        io::ErrorKind::PermissionDenied => {
            "it is not executable. Run `chmod +x` on it, or make its interpreter the `command`"
                .into()
        }
        _ if group::is_no_program(error) => {
            "it is no program for this machine. If it is a script, give it a `#!` line".into()
        }
        _ => error.to_string(),
    };
    let place = program.cwd.as_ref().map(|cwd| format!(" in {}", cwd.display()));
    format!("cannot run {command:?}{}: {why}", place.unwrap_or_default())
}

/// Waits for the server to exit, stops it if it is overdue, ends its group, and describes the exit.
async fn supervise(
    mut server: Child,
    group: Group,
    stderr: ChildStderr,
    released: oneshot::Receiver<()>,
) -> String {
    let tail = watch::Sender::default();
    let reading = tokio::spawn(keep_tail(stderr, tail.clone()));
    let reader = reading.abort_handle();
    let mut reading = maybe_done(reading);
    let overdue = async {
        let _ = released.await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        _ = server.wait() => {}
        () = overdue => {
            group.tell(Order::Terminate);
            // A launcher such as `npx` can die at once while the real server is still shutting
            // down. That server holds stderr open until it is done, so wait for that too.
            let _ = timeout(GRACE, join(server.wait(), &mut reading)).await;
            let _ = server.start_kill();
        }
    }
    group.end().await;
    let status = server.wait().await.map_or_else(|error| error.to_string(), |s| s.to_string());
    // A process that left the group can hold stderr open.
    let _ = timeout(GRACE, reading).await;
    reader.abort();
    match text::clean(&tail.borrow()).trim() {
        "" => format!("it exited ({status})"),
        tail => format!("it exited ({status}), and its stderr ended with:\n{tail}"),
    }
}

async fn keep_tail(mut stderr: ChildStderr, tail: watch::Sender<Vec<u8>>) {
    let mut buffer = [0; TAIL_BYTES];
    while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
        tail.send_modify(|tail| {
            tail.extend(&buffer[..read]);
            tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        });
    }
}
