//! A shell on the far side that stays open, and answers one request after another.
//!
//! A request is one compound command, so if it is cut off in transit, it is a syntax error and
//! nothing runs. An answer ends in a line with a random mark, which no job's output can imitate.

use std::{io, process::Stdio, time::Duration};

use outlast_actors::text;
use tokio::{
    io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    task::JoinHandle,
    time::timeout,
};

use super::{script::Script, settings::Place, ssh};

/// How long the far side may be silent during a login.
const LOGIN_PATIENCE: Duration = Duration::from_secs(40);
/// How long the far side may be silent during an answer.
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_ANSWER: u64 = 256 << 20;

pub(super) struct FarShell {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    complaints: JoinHandle<String>,
    mark: String,
}

/// What a request printed, on stdout and stderr.
pub(super) struct Answer {
    /// The output, split where the request printed a `part` mark. There is always at least one
    /// part.
    pub(super) parts: Vec<Vec<u8>>,
    pub(super) is_success: bool,
}

impl Answer {
    /// The first part of the output. If the request failed, it is the error, shortened to one line.
    pub(super) fn text(&self) -> Result<String, String> {
        let printed = String::from_utf8_lossy(&self.parts[0]);
        if self.is_success { Ok(printed.into()) } else { Err(text::one_line(&printed, 600)) }
    }
}

impl FarShell {
    /// Starts the shell and defines its functions. Whatever the login prints is dropped.
    pub(super) async fn open(mut command: Command, place: &Place) -> Result<Self, String> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| format!("cannot run ssh: {cause}"))?;
        let (Some(input), Some(output), Some(mut errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped");
        };
        let complaints = tokio::spawn(async move {
            let mut first = Vec::new();
            let _ = (&mut errors).take(64 << 10).read_to_end(&mut first).await;
            let _ = tokio::io::copy(&mut errors, &mut tokio::io::sink()).await;
            text::clean(&first)
        });
        let mark = format!("outlast-{:x}", getrandom::u64().map_err(|it| it.to_string())?);
        let setup = Script::new(format!("{{ mark={mark} base="))
            .path(&place.dir)
            .code("\n")
            .code(include_str!("far/requests.sh"))
            .code(place.engine().functions())
            .code("}");
        let mut shell = Self { child, input, output: BufReader::new(output), complaints, mark };
        shell.exchange(setup, LOGIN_PATIENCE).await?;
        Ok(shell)
    }

    /// Runs a request. After an error the shell cannot be used again, and the request may have run.
    pub(super) async fn ask(&mut self, request: &Script) -> Result<Answer, String> {
        let whole = Script::new("( ").code(&request.0).code("\n) </dev/null 2>&1");
        self.exchange(whole, PATIENCE).await
    }

    /// Runs a last request, and copies its stdout to `file`. The outer error means that the
    /// connection failed, and the inner one that the request did.
    pub(super) async fn stream_to(
        mut self,
        request: &Script,
        file: &mut tokio::fs::File,
    ) -> Result<Result<(), String>, String> {
        let whole = Script::new("( ").code(&request.0).code("\n) </dev/null; exit\n");
        self.input.write_all(&whole.0).await.map_err(|cause| cause.to_string())?;
        if let Err(cause) = tokio::io::copy_buf(&mut self.output, file).await {
            return Ok(Err(cause.to_string()));
        }
        match self.child.wait().await.map(|status| status.code()) {
            Ok(Some(0)) => Ok(Ok(())),
            Ok(Some(1..255)) => Ok(Err(last_line(&self.last_words().await))),
            _ => Err(ssh::explain(&self.last_words().await)),
        }
    }

    pub(super) fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    async fn exchange(&mut self, code: Script, patience: Duration) -> Result<Answer, String> {
        let request = code.code("; printf '\\n%s %s\\n' \"$mark\" \"$?\"\n");
        let answer = async {
            timeout(patience, self.input.write_all(&request.0)).await??;
            self.read_answer(patience).await
        };
        match answer.await {
            Ok(answer) => Ok(answer),
            Err(cause) if cause.kind() == io::ErrorKind::TimedOut => {
                Err(format!("it has not answered for {} seconds", patience.as_secs()))
            }
            Err(_) => Err(ssh::explain(&self.last_words().await)),
        }
    }

    async fn read_answer(&mut self, patience: Duration) -> io::Result<Answer> {
        let mut output = (&mut self.output).take(MAX_ANSWER);
        let (mut parts, mut part) = (Vec::new(), Vec::new());
        loop {
            let line_start = part.len();
            if timeout(patience, output.read_until(b'\n', &mut part)).await?? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let Some(word) = part[line_start..].strip_prefix(self.mark.as_bytes()) else {
                continue;
            };
            let (is_last, is_success) = (word != b" part\n", word == b" 0\n");
            if !word.ends_with(b"\n") {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            // The line break before the mark was printed with the mark, and is not output.
            part.truncate(line_start.saturating_sub(1));
            parts.push(std::mem::take(&mut part));
            if is_last {
                return Ok(Answer { parts, is_success });
            }
        }
    }

    async fn last_words(&mut self) -> String {
        let words = timeout(Duration::from_secs(1), &mut self.complaints).await;
        words.ok().and_then(Result::ok).unwrap_or_default()
    }
}

fn last_line(words: &str) -> String {
    text::one_line(words.lines().last().unwrap_or("it failed"), 300)
}
