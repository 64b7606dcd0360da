//! Every failure as `{error: {code, message}}`.

use axum::{
    Json,
    http::{Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use outlast_actors::Error;
use outlast_protocol::wire::{Failure, Refusal};

pub(super) type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug)]
pub(super) struct ApiError {
    status: StatusCode,
    pub(super) failure: Failure,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, code: &str, message: String) -> Self {
        Self { status, failure: Failure { code: code.into(), message } }
    }

    pub(super) fn invalid(message: String) -> Self {
        Error::Invalid(message).into()
    }

    pub(super) fn internal(error: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", error.to_string())
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::Denied(_) => StatusCode::FORBIDDEN,
            Error::UnknownTool { .. }
            | Error::UnknownJob(_)
            | Error::UnknownSession(_)
            | Error::UnknownQuestion(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) | Error::Ended(_) | Error::Unfinished(_) | Error::OutOfReach(_) => {
                StatusCode::CONFLICT
            }
            Error::Limit(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::ShutDown => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.code(), error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(Refusal { error: self.failure })).into_response()
    }
}

pub(super) async fn unknown_route(uri: Uri) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "unknown_route", format!("no route {}", uri.path()))
}

pub(super) async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    let message = format!("{} does not take {method}", uri.path());
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", message)
}
