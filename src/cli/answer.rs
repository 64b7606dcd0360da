//! `outlast answer`.

use anyhow::{Result, bail};
use clap::Args;
use outlast_client::Client;
use outlast_protocol::{NoticeId, Question, QuestionKind};

use super::Exit;

#[derive(Args)]
pub(super) struct Answer {
    /// A question's id, or the id or name of a job that has one open question
    question: String,
    /// `allow` or `deny` for a permission, or else the value that the question asks for
    #[arg(value_name = "allow|deny|JSON", allow_negative_numbers = true)]
    #[arg(value_parser = |text: &str| parse(text).map_err(|why| format!("not allow, deny or JSON: {why}")))]
    answer: outlast_protocol::Answer,
}

impl Answer {
    pub(super) fn run(self, client: &Client) -> Result<Exit> {
        let question = match self.question.parse() {
            Ok(id) => id,
            Err(_) => only_question(client, &self.question)?,
        };
        client.answer_question(question, self.answer)?;
        Ok(Exit::OK)
    }
}

fn only_question(client: &Client, reference: &str) -> Result<NoticeId> {
    let job = client.show(reference)?.job;
    match &job.questions[..] {
        [only] => Ok(only.id),
        [] => bail!("{} has no open question; it {}", job.id, job.summary()),
        several => {
            let ids: Vec<_> = several.iter().map(|question| question.id.to_string()).collect();
            bail!("{} has several open questions; name one of {}", job.id, ids.join(", "))
        }
    }
}

pub(crate) fn parse(text: &str) -> serde_json::Result<outlast_protocol::Answer> {
    match text.trim() {
        "allow" => Ok(outlast_protocol::Answer::Allow),
        "deny" => Ok(outlast_protocol::Answer::Deny),
        json => serde_json::from_str(json),
    }
}

/// The question, and how to answer it.
pub(super) fn describe_question(Question { id, kind, prompt, schema, .. }: &Question) -> String {
    let schema =
        schema.as_ref().map(|it| format!("\nThe answer's schema: {it}")).unwrap_or_default();
    let yes = if *kind == QuestionKind::Permission { "allow" } else { "JSON" };
    format!("{prompt}{schema}\nAnswer with `outlast answer {id} {yes}`, or `deny`.")
}
