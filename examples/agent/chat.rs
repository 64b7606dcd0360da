//! The person's session: what starts a turn, and what their keys do meanwhile.

use std::process::ExitCode;

use futures::{
    FutureExt as _, StreamExt as _,
    future::{Fuse, FusedFuture as _, LocalBoxFuture},
};
use outlast::{Answer, JobQuery, Notice, NoticeKind, Session};

use crate::{
    agent::Agent,
    terminal::{Input, Terminal},
};

pub(crate) struct Chat {
    agent: Agent,
    session: Session,
    terminal: Terminal,
    turn: Fuse<LocalBoxFuture<'static, anyhow::Result<String>>>,
    /// What was typed during the turn, for the next one.
    typed: Vec<String>,
}

impl Chat {
    pub(crate) fn new(agent: Agent, session: Session, terminal: Terminal) -> Self {
        let (resumer, resumed) = (agent.clone(), session.clone());
        let turn = async move { resumer.finish(&resumed).await }.boxed_local().fuse();
        Self { agent, session, terminal, turn, typed: Vec::new() }
    }

    pub(crate) async fn run(mut self) -> anyhow::Result<ExitCode> {
        let (mut inputs, _raw_mode) = self.terminal.listen()?;
        let mut arrivals = self.session.notices();
        let (mut has_input, mut code) = (true, ExitCode::SUCCESS);
        loop {
            if !has_input {
                // Nobody is left to allow anything.
                while self.answer(Answer::Deny).await? {}
            }
            if self.turn.is_terminated() {
                // Jobs first: one that ends in between has its notice stored before it leaves the list.
                let unfinished = JobQuery::session(self.session.id().clone()).unfinished();
                let running = self.session.runtime().jobs(unfinished).await?.jobs;
                if !self.start_turn().await? && !has_input && running.is_empty() {
                    return Ok(code);
                }
            }
            tokio::select! {
                outcome = &mut self.turn, if !self.turn.is_terminated() => match outcome {
                    Ok(_) => code = ExitCode::SUCCESS,
                    // The transcript has it all, so the next message tries again.
                    Err(error) if error.is::<genai::Error>() => {
                        self.terminal.print(&format!("error: {error}"));
                        code = ExitCode::FAILURE;
                    }
                    Err(error) => return Err(error),
                },
                Some(batch) = arrivals.next() => {
                    for question in batch.iter().filter(|notice| is_question(notice)) {
                        self.terminal.print(&question.text);
                        self.terminal.print("Type /allow, /deny or /answer JSON.");
                    }
                }
                input = inputs.recv(), if has_input => match input.transpose()? {
                    Some(Input::Line(line)) => self.enter(line).await?,
                    Some(Input::Detach) => drop(self.session.detach_all().await?),
                    Some(Input::Interrupt) => self.interrupt().await?,
                    Some(Input::Quit) => {
                        // Dropping the turn would cancel its foreground calls.
                        self.session.detach_all().await?;
                        return Ok(code);
                    }
                    None => has_input = false,
                },
            }
        }
    }

    /// Starts a turn if a message or a waking notice calls for one. Other notices ride along.
    async fn start_turn(&mut self) -> anyhow::Result<bool> {
        let wakes = |notice: &Notice| notice.wake && !is_question(notice);
        if self.typed.is_empty() && !self.session.inbox().await?.iter().any(wakes) {
            return Ok(false);
        }
        let prompt = Some(std::mem::take(&mut self.typed).join("\n")).filter(|it| !it.is_empty());
        let (agent, session) = (self.agent.clone(), self.session.clone());
        let notices = session.pending().await?;
        self.turn =
            async move { agent.turn(&session, prompt, None, &notices).await }.boxed_local().fuse();
        Ok(true)
    }

    async fn enter(&mut self, line: String) -> anyhow::Result<()> {
        let answer = match line.trim().split_once(' ').unwrap_or((line.trim(), "")) {
            ("", _) => return Ok(()),
            ("/allow", "") => Ok(Answer::Allow),
            ("/deny", "") => Ok(Answer::Deny),
            ("/answer", json) => serde_json::from_str(json).map(Answer::Value),
            _ => {
                self.typed.push(line);
                return Ok(());
            }
        };
        match async { self.answer(answer?).await }.await {
            Ok(true) => {}
            Ok(false) => self.terminal.print("No question is open."),
            Err(error) => self.terminal.print(&format!("error: {error}")),
        }
        Ok(())
    }

    /// Answers the oldest open question. Gives `false` if there is none.
    async fn answer(&self, answer: Answer) -> anyhow::Result<bool> {
        for question in self.session.inbox().await?.into_iter().filter(is_question) {
            match self.session.runtime().answer(question.id, answer.clone()).await {
                // It was answered or withdrawn, and is about to leave the inbox.
                Err(outlast::Error::UnknownQuestion(_)) => {}
                outcome => return Ok(outcome.map(|()| true)?),
            }
        }
        Ok(false)
    }

    async fn interrupt(&mut self) -> anyhow::Result<()> {
        if !self.turn.is_terminated() {
            self.session.interrupt().await?;
            self.turn = Fuse::terminated();
            self.agent.abandon(self.session.id())?;
            self.terminal.print("Interrupted. Background jobs go on.");
        }
        Ok(())
    }
}

fn is_question(notice: &Notice) -> bool {
    notice.kind == NoticeKind::Question
}
