//! One turn of one session, the person's or a subagent's.

use std::path::PathBuf;

use futures::{StreamExt as _, stream::FuturesUnordered};
use genai::chat::ToolCall;
use outlast::text::one_line;
use outlast::{
    BoxError, Call, JobId, Notice, NoticeKind, Receipt, Session, SessionId,
    subagent::{Driver, Turn},
};

use crate::{
    model::Model,
    terminal::Terminal,
    transcript::{Entry, Transcript},
};

#[derive(Clone)]
pub(crate) struct Agent {
    model: Model,
    transcripts: PathBuf,
    terminal: Terminal,
}

impl Agent {
    pub(crate) fn new(model: Model, transcripts: PathBuf, terminal: Terminal) -> Self {
        Self { model, transcripts, terminal }
    }

    /// Finishes the turn that a crash cut off, if there is one.
    pub(crate) async fn finish(&self, session: &Session) -> anyhow::Result<String> {
        self.converse(session, &mut Transcript::open(&self.transcripts, session.id())?).await
    }

    /// Shows the model the pending notices and the prompt, and gives its answer.
    pub(crate) async fn turn(
        &self,
        session: &Session,
        prompt: Option<String>,
        job: Option<JobId>,
        notices: &[Notice],
    ) -> anyhow::Result<String> {
        let mut transcript = Transcript::open(&self.transcripts, session.id())?;
        // A question is for the person, and stays in the inbox until it is answered.
        let notices = || notices.iter().filter(|notice| notice.kind != NoticeKind::Question);
        for notice in notices() {
            // A crash between the append and the acknowledgement brings a notice back.
            if !transcript.has_told(notice.id) {
                transcript.append(Entry::Notice { id: notice.id, text: notice.text.clone() })?;
                self.show(session, &notice.text);
            }
        }
        if let Some(text) = prompt {
            transcript.append(Entry::Prompt { text, job })?;
        }
        session.ack(notices().map(|notice| notice.id).collect::<Vec<_>>()).await?;
        self.converse(session, &mut transcript).await
    }

    /// Closes a turn whose future was dropped, so that nothing picks its calls up again.
    pub(crate) fn abandon(&self, session: &SessionId) -> anyhow::Result<()> {
        let mut transcript = Transcript::open(&self.transcripts, session)?;
        for (_, ToolCall { call_id, .. }) in transcript.open_calls() {
            let text = "The user interrupted this call. It may have had effects.".into();
            transcript.append(Entry::Result { call_id, text, told: Vec::new() })?;
        }
        transcript.append(Entry::Stopped)
    }

    /// Each step is read from the transcript, so a new turn and a resumed one take the same path.
    async fn converse(
        &self,
        session: &Session,
        transcript: &mut Transcript,
    ) -> anyhow::Result<String> {
        loop {
            let calls = transcript.open_calls().into_iter();
            let mut calls: FuturesUnordered<_> =
                calls.map(|(key, call)| self.call(session, key, call)).collect();
            while let Some((call_id, text, receipt)) = calls.next().await {
                self.show(session, &format!("  {}", one_line(&text, 300)));
                transcript.append(Entry::Result { call_id, text, told: receipt.notices() })?;
                receipt.ack().await?;
            }
            if let Some(answer) = transcript.answer() {
                return Ok(answer);
            }
            let tools = session.runtime().tools().await?;
            let content = self.model.reply(transcript.messages(), tools).await?;
            let text = content.joined_texts();
            transcript.append(Entry::Reply { content })?;
            self.show(session, &text.unwrap_or_default());
        }
    }

    /// With the key, a call that a crash left open finds its job and does not run again.
    async fn call(
        &self,
        session: &Session,
        key: String,
        call: ToolCall,
    ) -> (String, String, Receipt) {
        let ToolCall { call_id, fn_name, fn_arguments, .. } = call;
        let heading = one_line(&format!("* {fn_name} {fn_arguments}"), 300);
        let settled = async {
            let job =
                session.call(Call::new(fn_name, fn_arguments).key(key).call_id(&call_id)).await;
            self.show(session, &heading);
            job?.settle().await
        };
        match settled.await {
            Ok((outcome, receipt)) => (call_id, outcome.text(), receipt),
            Err(error) => (call_id, format!("Error: {error}"), Receipt::default()),
        }
    }

    fn show(&self, session: &Session, text: &str) {
        let indent = "  | ".repeat(session.id().lineage().count() - 1);
        text.lines().for_each(|line| self.terminal.print(&format!("{indent}{line}")));
    }
}

impl Driver for Agent {
    async fn run_turn(&self, turn: Turn) -> Result<String, BoxError> {
        Ok(self.turn(&turn.session, turn.prompt, Some(turn.job), &turn.notices).await?)
    }

    async fn resume(&self, turn: Turn) -> Result<String, BoxError> {
        if Transcript::open(&self.transcripts, turn.session.id())?.has_prompt_of(turn.job) {
            Ok(self.finish(&turn.session).await?)
        } else {
            self.run_turn(turn).await
        }
    }

    async fn interrupt(&self, session: &SessionId) {
        if let Err(error) = self.abandon(session) {
            self.terminal.print(&format!("error: {error:#}"));
        }
    }
}
