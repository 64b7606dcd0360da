//! What a person tells a job: its input, and answers to its questions.

use axum::{Json, extract::State};
use outlast::Error;

use super::{
    Shared,
    error::Result,
    extract::{Body, Query, Segment},
    jobs::find,
    wire::{Acting, AnswerRequest, Done, InputRequest},
};

pub(super) async fn send(
    State(daemon): Shared,
    Segment(id): Segment,
    Query(Acting { session }): Query<Acting>,
    Body(input): Body<InputRequest>,
) -> Result<Json<Done>> {
    find(&daemon, session.as_ref(), &id).await?.send(input.text, input.eof).await?;
    Ok(Json(Done {}))
}

pub(super) async fn answer(
    State(daemon): Shared,
    Segment(id): Segment,
    Body(request): Body<AnswerRequest>,
) -> Result<Json<Done>> {
    let question = id.parse().map_err(|_| Error::UnknownQuestion(id))?;
    daemon.runtime.answer(question, request.answer).await?;
    Ok(Json(Done {}))
}
