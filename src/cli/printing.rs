//! Printing a foreground job's output, byte for byte.

use std::io;

use anyhow::Result;
use outlast_plugins::shell::attachment::{KeeperMessage, Order, Stream};
use outlast_protocol::wire::gap_mark;
use outlast_system::{Out, console::write_all};

use super::{
    foreground_call::ForegroundCall,
    link::Keeper,
    output::{remark, write_error},
    terminal::Terminal,
};

/// Who reads the output. If the log dropped some output before this process could print it, each
/// kind of reader learns of the gap in its own way.
pub(super) enum Reader {
    /// An agent, which gets a line in the place of a gap.
    Agent,
    /// A person or a program. A gap is reported on stderr and in the exit code.
    Plain,
    /// As `Plain`, but if our stdout closes, the job's stdout is closed too, as in a pipeline.
    Pipeline,
    /// A person whose terminal the job uses from its start.
    Terminal(Terminal),
}

/// Prints the output until the job ends, or the call is muted.
pub(super) fn print(call: &ForegroundCall, reader: &Reader) -> Result<()> {
    let keeper = call.keeper();
    match (reader, keeper) {
        (Reader::Terminal(terminal), Some(_)) => terminal.make_raw(),
        (Reader::Pipeline, Some(Keeper { was_offered: false, .. })) => {
            remark("the job was running already, so its stderr may come with its stdout");
        }
        _ => {}
    }
    let mut printer = Printer { call, reader, offset: 0, is_stdout_closed: false };
    if let Some(keeper) = keeper
        && printer.follow_keeper(keeper)?
    {
        return Ok(());
    }
    printer.follow_log()
}

struct Printer<'a> {
    call: &'a ForegroundCall,
    reader: &'a Reader,
    /// How much of the output has been dealt with.
    offset: u64,
    is_stdout_closed: bool,
}

impl Printer<'_> {
    /// Prints what the keeper sends. Returns `false` if the connection broke before the end of the
    /// output.
    fn follow_keeper(&mut self, Keeper { attachment, .. }: &Keeper) -> Result<bool> {
        while !self.call.is_muted() {
            match attachment.read() {
                Ok(KeeperMessage::Output(stream, bytes)) => self.print(stream, &bytes)?,
                Ok(KeeperMessage::Gap(bytes)) => self.skip(bytes)?,
                Ok(KeeperMessage::Hello { .. }) => {}
                Ok(KeeperMessage::End) => break,
                Err(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    fn follow_log(&mut self) -> Result<()> {
        let mut log = self.call.client.log(self.call.job().id).starting_at(self.offset).follow();
        loop {
            match log.read_unmarked() {
                Ok(Some((skipped, bytes))) if !self.call.is_muted() => {
                    self.skip(skipped)?;
                    self.print(Stream::Stdout, &bytes)?;
                }
                // The job is gone. The answer to the call will explain why, so this error is not
                // reported.
                Err(error) if error.code() == Some("unknown_job") && !self.call.is_settled() => {
                    return Ok(());
                }
                read => return Ok(read.map(drop)?),
            }
        }
    }

    fn print(&mut self, stream: Stream, bytes: &[u8]) -> Result<()> {
        self.offset += bytes.len() as u64;
        let written = match (stream, self.reader) {
            // If stderr is closed, there is nowhere to report that.
            (Stream::Stderr, _) => write_all(Out::Stderr, bytes).or(Ok(())),
            _ if self.is_stdout_closed => Ok(()),
            (_, Reader::Terminal(terminal)) => terminal.show(bytes),
            _ => write_all(Out::Stdout, bytes),
        };
        if let (Err(error), Reader::Pipeline) = (&written, self.reader)
            && error.kind() == io::ErrorKind::BrokenPipe
            && let Some(keeper) = self.call.keeper()
        {
            self.is_stdout_closed = true;
            // The order fails only if the job has ended.
            let _ = keeper.attachment.order(&Order::CloseStdout);
            return Ok(());
        }
        written.map_err(write_error)
    }

    fn skip(&mut self, bytes: u64) -> Result<()> {
        self.offset += bytes;
        match self.reader {
            _ if bytes == 0 => {}
            Reader::Agent => write_all(Out::Stdout, &gap_mark(bytes)).map_err(write_error)?,
            _ => {
                self.call.note_gap();
                remark(format_args!(
                    "{bytes} bytes of the output are missing: its log had dropped them (see --max-log)"
                ));
            }
        }
        Ok(())
    }
}
