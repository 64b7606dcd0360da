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

/// The keys that leave the job: Ctrl-B and Ctrl-Z, each as a plain byte and in the extended
/// encodings of xterm and kitty. Ctrl-Z is not passed on, because no shell would be there to resume
/// the job.
const LEAVE: [&[u8]; 6] =
    [&[CTRL_B], b"\x1b[27;5;98~", b"\x1b[98;5u", b"\x1a", b"\x1b[27;5;122~", b"\x1b[122;5u"];
/// How long Ctrl-B waits for the keys that were typed before it to reach the job.
const PATIENCE: Duration = Duration::from_millis(300);

/// Which keyboard input a job gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Typing {
    Nothing,
    /// Lines, which this terminal edits and echoes.
    Lines,
    /// Each key. The job's own terminal edits and echoes, and so can hide a password.
    Keys,
}

/// An item in the queue of input. A separate thread sends it, so that Ctrl-B works even while the
/// job is not reading.
enum Typed {
    Input {
        bytes: Vec<u8>,
        eof: bool,
    },
    /// The sender is dropped once everything before it in the queue has been sent.
    Mark(Sender<()>),
}

/// Passes keys to `send`. Ctrl-B calls `leave`, and this returns if that gives `true`, or when the
/// terminal is gone.
pub(super) fn forward(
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
        // A hangup reads as EOF, just as Ctrl-D does. After a hangup the job keeps running, so its
        // input must stay open.
        if count == 0 && !in_foreground() {
            break;
        }
        let mut keys = &buffer[..count];
        while let Some((before, after)) = split_at_leave(keys) {
            // Single keys that came before Ctrl-B are sent first. An unfinished line is sent only
            // if leaving fails.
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
