//! A job's questions as elicitations, which the host puts to a person and not to its model.

use anyhow::Result;
use outlast::{Answer, Question, QuestionKind};
use outlast_client::{Async, Client, Family};
use rmcp::{
    ErrorData, Peer, RoleServer,
    model::{
        CancelledNotificationParam, ElicitResult, ElicitationAction, InputRequests, InputResponses,
        ProtocolVersion, RequestId,
    },
    service::PeerRequestOptions,
};
use serde_json::{Value, from_value, json};

use super::Request;

/// How a client takes questions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asking {
    Unable,
    /// As a request from the server, while the call goes on.
    ByRequest,
    /// As the call's result. It then repeats the call with the answers.
    ByResult,
}

impl Asking {
    pub(super) fn of(request: &Request) -> Self {
        let declared = request.client_capabilities().and_then(|client| client.elicitation);
        let version = request.protocol_version();
        if !declared.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) {
            Self::Unable
        } else if version.is_some_and(|it| it.as_str() >= ProtocolVersion::V_2026_07_28.as_str()) {
            Self::ByResult
        } else {
            Self::ByRequest
        }
    }
}

/// The family's open questions, by their ids.
pub(super) fn input_requests(family: &Family) -> Result<InputRequests> {
    let entry = |question: &Question| Ok((question.id.to_string(), from_value(form(question))?));
    family.questions().map(entry).collect()
}

/// Passes on the answers to the family's open questions, and ignores any others.
pub(super) async fn answer_all(
    client: &Client<Async>,
    family: &Family,
    mut responses: InputResponses,
) -> Result<()> {
    for question in family.questions() {
        if let Some(response) = responses.remove(&question.id.to_string()) {
            answer(client, question, response).await?;
        }
    }
    Ok(())
}

/// Sends a question as a request, and passes its answer on. Dropping this withdraws the request.
pub(super) async fn ask(
    client: &Client<Async>,
    peer: &Peer<RoleServer>,
    question: Question,
) -> Result<()> {
    let options = PeerRequestOptions::no_options();
    let sent = peer.send_cancellable_request(from_value(form(&question))?, options).await?;
    let mut open = Open { peer: peer.clone(), request: Some(sent.id.clone()) };
    let response = sent.await_response().await;
    open.request = None;
    answer(client, &question, serde_json::to_value(response?)?).await
}

struct Open {
    peer: Peer<RoleServer>,
    request: Option<RequestId>,
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            let peer = self.peer.clone();
            let withdrawal = CancelledNotificationParam::new(Some(request), None);
            tokio::spawn(async move { peer.notify_cancelled(withdrawal).await });
        }
    }
}

fn form(question: &Question) -> Value {
    let schema = match (question.kind, &question.schema) {
        // The form has a required field, so that a host which accepts empty forms automatically
        // does not grant permission.
        (QuestionKind::Permission, _) => json!({
            "type": "object",
            "properties": {"allow": {"type": "boolean", "title": "Allow"}},
            "required": ["allow"],
        }),
        (_, Some(schema)) => schema.clone(),
        (_, None) => json!({"type": "object", "properties": {}}),
    };
    json!({
        "method": "elicitation/create",
        "params": {"mode": "form", "message": question.prompt, "requestedSchema": schema},
    })
}

async fn answer(client: &Client<Async>, question: &Question, response: Value) -> Result<()> {
    let response: ElicitResult = from_value(response).map_err(|why| {
        ErrorData::invalid_params(format!("wrong answer to {}: {why}", question.id), None)
    })?;
    let content = response.content.unwrap_or_else(|| json!({}));
    let answer = match question.kind {
        _ if response.action != ElicitationAction::Accept => Answer::Deny,
        QuestionKind::Permission if content["allow"] == true => Answer::Allow,
        QuestionKind::Permission => Answer::Deny,
        _ => Answer::Value(content),
    };
    match client.answer_question(question.id, answer).await {
        // Someone else was quicker, or the job has ended.
        Err(error) if error.code() == Some("unknown_question") => Ok(()),
        answered => Ok(answered?),
    }
}
