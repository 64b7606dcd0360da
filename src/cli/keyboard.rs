//! The keyboard while `run` or `attach` is in the foreground: Ctrl-B leaves, and the rest is the
//! job's input.

use std::{
    sync::mpsc::{self, Sender},
    thread,
    time::Duration,
};

use anyhow::{Context as _, Result};
use outlast_system::console::{self, in_foreground};

use super::{output::remark, terminal::CTRL_B};

/// Ctrl-B and Ctrl-Z: plain, and as a program can ask xterm or kitty to send them. Ctrl-Z cannot go
/// to the job, which has no shell above it to continue it.
const LEAVE: [&[u8]; 6] =
    [&[CTRL_B], b"\x1b[27;5;98~", b"\x1b[98;5u", b"\x1a", b"\x1b[27;5;122~", b"\x1b[122;5u"];
/// How long leaving waits for the job to take what was typed before.
const PATIENCE: Duration = Duration::from_millis(300);

/// What a job takes of what is typed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Typing {
    Nothing,
    /// Lines, which this terminal edits and echoes.
    Lines,
    /// Each key. The job's own terminal edits and echoes, and so can hide a password.
    Keys,
}

/// What waits to be sent. Another thread sends it, so that Ctrl-B works while the job does not read.
enum Typed {
    Input {
        bytes: Vec<u8>,
        eof: bool,
    },
    /// Dropped when all before it has been sent.
    Mark(Sender<()>),
}

/// Passes keys to `send`, until `leave` gives `true` for Ctrl-B or the terminal is gone.
pub(super) fn obey(
    typing: Typing,
    mut send: impl FnMut(&[u8], bool) -> Result<()> + Send + 'static,
    leave: impl Fn() -> Result<bool>,
) -> Result<()> {
    let (queue, waiting) = mpsc::channel();
    let pass_on = move || {
        for typed in waiting {
            match typed {
                Typed::Input { bytes, eof } => {
                    send(&bytes, eof).unwrap_or_else(|error| remark(format_args!("{error:#}")));
                }
                Typed::Mark(mark) => drop(mark),
            }
        }
    };
    thread::Builder::new().spawn(pass_on).context("cannot start a thread")?;
    let pass = |bytes: &[u8], eof: bool| match typing {
        _ if bytes.is_empty() && !eof => {}
        Typing::Nothing => {
            remark("this job takes no input (see --stdin); Ctrl-B detaches it, Ctrl-C cancels");
        }
        _ => drop(queue.send(Typed::Input { bytes: bytes.into(), eof })),
    };

    let mut buffer = [0; 4096];
    while let Ok(count) = console::read(&mut buffer) {
        // A hangup reads like Ctrl-D, but the job goes on and must keep its input.
        if count == 0 && !in_foreground() {
            break;
        }
        let mut keys = &buffer[..count];
        while let Some((before, after)) = split_at_leave(keys) {
            // An unfinished line is not meant for the job, if Ctrl-B takes effect.
            if typing == Typing::Keys && !before.is_empty() {
                pass(before, false);
                let (mark, is_sent) = mpsc::channel();
                let _ = queue.send(Typed::Mark(mark));
                let _ = is_sent.recv_timeout(PATIENCE);
            }
            if leave()? {
                return Ok(());
            }
            if typing != Typing::Keys {
                pass(before, false);
            }
            keys = after;
        }
        pass(keys, count == 0);
    }
    Ok(())
}

/// What comes before and after the first key that leaves.
fn split_at_leave(keys: &[u8]) -> Option<(&[u8], &[u8])> {
    (0..keys.len()).find_map(|at| {
        LEAVE.iter().find_map(|key| Some((&keys[..at], keys[at..].strip_prefix(*key)?)))
    })
}
