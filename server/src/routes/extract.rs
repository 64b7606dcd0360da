//! Extractors that refuse in the API's own error format.

use axum::{
    body::Bytes,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{StatusCode, request::Parts},
};
use outlast_protocol::{text, wire::TOO_LARGE};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::error::{ApiError, Result};

/// The variable part of the path.
pub(super) struct Segment(pub(super) String);

pub(super) struct Query<T>(pub(super) T);

/// A JSON body, whatever its content type says.
pub(super) struct Body<T>(pub(super) T);

/// A JSON body with a job's output in it, which may have been cut in the middle of a character.
pub(super) struct OutputBody<T>(pub(super) T);

/// Parameters from the query, from a JSON body, or from both. If both have a field, the body's
/// value wins.
pub(super) struct Params<T>(pub(super) T);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = extract::Path::from_request_parts(parts, state).await;
        Ok(Self(path.map_err(|why| ApiError::invalid(why.body_text()))?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        query(&parts.uri).map(Self)
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        serde_json::from_slice(&body(request).await?).map(Self).map_err(wrong_json)
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for OutputBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        serde_json::from_str(&text::repair_json(&body(request).await?))
            .map(Self)
            .map_err(wrong_json)
    }
}

impl<S: Send + Sync, T: DeserializeOwned + serde::Serialize + Send> FromRequest<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let from_query: T = query(request.uri())?;
        let body = body(request).await?;
        if body.is_empty() {
            return Ok(Self(from_query));
        }
        let mut merged = serde_json::to_value(from_query).map_err(ApiError::internal)?;
        for (name, value) in serde_json::from_slice::<Map<_, Value>>(&body).map_err(wrong_json)? {
            merged[name] = value;
        }
        serde_json::from_value(merged).map(Self).map_err(wrong_json)
    }
}

fn query<T: DeserializeOwned>(uri: &axum::http::Uri) -> Result<T> {
    let query = extract::Query::try_from_uri(uri);
    Ok(query.map_err(|why| ApiError::invalid(why.body_text()))?.0)
}

async fn body(request: Request) -> Result<Bytes> {
    const BOM: &[u8] = "\u{feff}".as_bytes();
    let bytes = Bytes::from_request(request, &()).await;
    let bytes = bytes.map_err(|why| match why.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => ApiError::new(status, "limit", TOO_LARGE.into()),
        status => ApiError::new(status, "invalid", why.body_text()),
    })?;
    Ok(if bytes.starts_with(BOM) { bytes.slice(BOM.len()..) } else { bytes })
}

fn wrong_json(error: serde_json::Error) -> ApiError {
    ApiError::invalid(format!("the body is not the JSON that this route takes: {error}"))
}
