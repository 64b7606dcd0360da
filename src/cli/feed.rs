//! The stdin of `run`, as the job's input.

use std::{sync::Arc, thread::sleep, time::Duration};

use anyhow::{Context as _, Result, ensure};
use outlast_plugins::shell::attachment::Order;
use outlast_system::console;

use super::foreground_call::ForegroundCall;

const NOT_TEXT: &str =
    "the input is not UTF-8 text, which is all that this job takes; redirect it inside the command";

/// Sends all of stdin to the job, and then its end.
pub(super) fn feed(mut input: Input) -> Result<()> {
    // This waits for the launch, so that stdin is left unread if the call is refused.
    input.call.job();
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = console::read(&mut buffer).context("cannot read stdin")?;
        if !input.send(&buffer[..count], count == 0)? || count == 0 {
            return Ok(());
        }
    }
}

/// The input of a call's job.
pub(super) struct Input {
    call: Arc<ForegroundCall>,
    /// The first bytes of a UTF-8 character whose rest has not been read yet. Input that goes
    /// through the daemon must be whole characters.
    unsent: Vec<u8>,
}

impl Input {
    pub(super) fn of(call: &Arc<ForegroundCall>) -> Self {
        Self { call: call.clone(), unsent: Vec::new() }
    }

    /// Sends input, and waits if the job is slow to read it. Returns `false` if the job will never
    /// read again, which is not an error.
    pub(super) fn send(&mut self, bytes: &[u8], eof: bool) -> Result<bool> {
        let Some(keeper) = self.call.keeper() else { return self.send_by_daemon(bytes, eof) };
        let is_taken = |order| keeper.attachment.order(&order).is_ok();
        Ok(is_taken(Order::Input(bytes.into())) && (!eof || is_taken(Order::Eof)))
    }

    /// Sends input through the daemon, when the keeper cannot be reached. It retries only while the
    /// job's input buffer is full: after any other error the job may already have the text.
    fn send_by_daemon(&mut self, bytes: &[u8], eof: bool) -> Result<bool> {
        let mut bytes = [&std::mem::take(&mut self.unsent), bytes].concat();
        if let Err(cut) = str::from_utf8(&bytes) {
            ensure!(cut.error_len().is_none() && !eof, NOT_TEXT);
            self.unsent = bytes.split_off(cut.valid_up_to());
        }
        let (job, text) = (self.call.job().id, String::from_utf8(bytes)?);
        let mut pause = Duration::from_millis(5);
        while let Err(error) = self.call.client.send_input(job, text.clone(), eof) {
            match error.code() {
                Some("limit") => {}
                Some("conflict" | "ended") => return Ok(false),
                _ => return Err(error.into()),
            }
            sleep(pause);
            pause = (pause * 2).min(Duration::from_secs(1));
        }
        Ok(true)
    }
}
