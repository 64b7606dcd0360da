//! The OpenAPI document: what the routes say of themselves, and what holds for all of them.

use axum::Json;
use outlast_protocol::wire::Refusal;
use serde_json::{Value, json};
use utoipa::OpenApi;

use super::{
    constraints,
    error::{ApiError, Result},
};

const SCHEMAS: &str = "#/components/schemas/";

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Outlast",
        description = "The daemon's API, on its Unix socket. Whoever can open the socket runs \
                       commands with the daemon's authority, outside any sandbox of its own."
    ),
    components(schemas(Refusal))
)]
pub(super) struct Base;

/// This document.
#[utoipa::path(get, path = "/v1/openapi.json", operation_id = "getOpenApi", responses(
    (status = 200, description = "An OpenAPI 3.1 document.", body = Value),
))]
pub(super) async fn document() -> Result<Json<Value>> {
    let document = serde_json::to_value(super::routes().into_openapi());
    let mut document = document.map_err(ApiError::internal)?;
    // Keep the schema names of the first release, because generated clients have types of those
    // names.
    for answer in ["Settled", "Report"] {
        let (derived, released) = (format!("Frame_WithText_{answer}"), format!("Frame_{answer}"));
        redirect(&mut document, &derived, &released);
        document["components"]["schemas"][&released] =
            document["components"]["schemas"][&derived].take();
    }
    set_partial_forms_apart(&mut document["components"]["schemas"]);
    let mut bodies = Vec::new();
    for (path, item) in members(&mut document["paths"]) {
        for (_, operation) in members(item) {
            describe_segment(path, operation);
            let id = operation["operationId"].as_str().unwrap_or_default().to_owned();
            let parameters = operation.get_mut("parameters").and_then(Value::as_array_mut);
            for parameter in parameters.into_iter().flatten() {
                constraints::constrain_parameter(&id, parameter);
            }
            describe_refusals(operation);
            set_frames_apart(&mut operation["responses"]["200"]);
            if let Some(body) = operation.get_mut("requestBody") {
                refuse_null(&mut body["content"]["application/json"]["schema"]);
                bodies.push(body.clone());
            }
        }
    }
    let schemas = &mut document["components"]["schemas"];
    schemas.as_object_mut().into_iter().for_each(|all| all.retain(|_, schema| !schema.is_null()));
    let mut requested = Vec::new();
    bodies.iter().for_each(|body| find_references(body, schemas, &mut requested));
    for (name, schema) in members(schemas) {
        follow_serde(schema, !requested.contains(name));
        if requested.contains(name) {
            constraints::constrain_body(name, schema);
        }
    }
    constraints::constrain_ids(schemas);
    Ok(Json(document))
}

fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

/// Gives requests their own copies of some schemas. These types have every field in an answer, but
/// a request may leave any field out.
fn set_partial_forms_apart(schemas: &mut Value) {
    for (name, user) in [
        ("ToolResult", "EndRequest"),
        ("Attachment", "PartialToolResult"),
        ("Progress", "ProgressReport"),
    ] {
        let partial = format!("Partial{name}");
        schemas[&partial] = schemas[name].clone();
        redirect(&mut schemas[user], name, &partial);
    }
}

/// Makes the references to the schema `from` lead to `to`.
fn redirect(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) if text.strip_prefix(SCHEMAS) == Some(from) => {
            *text = format!("{SCHEMAS}{to}")
        }
        Value::Array(parts) => parts.iter_mut().for_each(|part| redirect(part, from, to)),
        other => members(other).for_each(|(_, part)| redirect(part, from, to)),
    }
}

/// Adds the variable part of the path to the parameters.
fn describe_segment(path: &str, operation: &mut Value) {
    let (name, description) = match path.split('/').collect::<Vec<_>>()[2..] {
        ["sessions", "{session}", ..] => ("session", "The session's name."),
        ["jobs", "{id}", ..] => ("id", "The job's id, a prefix of it, or its name in `session`."),
        ["external", "{id}", ..] => ("id", "The job's id."),
        ["questions", "{id}", ..] => ("id", "The question's id."),
        _ => return,
    };
    let mut parameters = vec![json!({
        "name": name,
        "in": "path",
        "required": true,
        "description": description,
        "schema": {"type": "string"},
    })];
    parameters.extend(operation["parameters"].as_array().into_iter().flatten().cloned());
    operation["parameters"] = parameters.into();
}

/// Adds the refusals that are not particular to a route, and gives every refusal its body.
fn describe_refusals(operation: &mut Value) {
    let has_body = operation.get("requestBody").is_some();
    let common = [
        ("400", "The request makes no sense.", has_body || operation.get("parameters").is_some()),
        ("413", "The body is too large.", has_body),
        ("500", "The disk or the daemon failed.", true),
        ("503", "The daemon is stopping.", true),
    ];
    let responses = &mut operation["responses"];
    for (status, description, _) in common.into_iter().filter(|&(.., applies)| applies) {
        responses[status] = json!({"description": description});
    }
    for (_, response) in members(responses).filter(|(status, _)| !status.starts_with('2')) {
        let schema = json!({"$ref": "#/components/schemas/Refusal"});
        response["content"] = json!({"application/json": {"schema": schema}});
    }
}

/// Moves the streamed form of a response into an extension. Generators merge a response's media
/// types into one type, which would make every client handle frames that only come when asked for.
/// A route that has only frames is left as it is.
fn set_frames_apart(response: &mut Value) {
    const FRAMES: &str = "application/x-ndjson";
    let types = response["content"].as_object_mut().filter(|types| types.len() > 1);
    if let Some(frames) = types.and_then(|types| types.remove(FRAMES)) {
        response["x-streamed-content"] = json!({FRAMES: frames});
    }
}

/// An optional body can be left out, but cannot be `null`.
fn refuse_null(schema: &mut Value) {
    let mut choices = schema.get("oneOf").and_then(Value::as_array).into_iter().flatten();
    if let Some(body) = choices.find(|choice| choice["type"] != "null") {
        *schema = body.clone();
    }
}

/// Gathers the names of the schemas that `value` refers to, directly or not.
fn find_references(value: &Value, schemas: &Value, names: &mut Vec<String>) {
    let name = value.as_str().and_then(|text| text.strip_prefix(SCHEMAS));
    if let Some(name) = name.filter(|&name| !names.iter().any(|known| known == name)) {
        names.push(name.into());
        find_references(&schemas[name], schemas, names);
    }
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    for part in fields.chain(value.as_array().into_iter().flatten()) {
        find_references(part, schemas, names);
    }
}

/// Corrects a derived schema to what serde does: an answer has every one of its fields, null or
/// not, and the variants of an untagged enum can overlap.
fn follow_serde(schema: &mut Value, is_answer: bool) {
    let Some(schema) = schema.as_object_mut() else { return };
    // Generators treat a field that has a default as required.
    schema.remove("default");
    if let Some(variants) = schema.remove("oneOf") {
        schema.insert("anyOf".into(), variants);
    }
    if is_answer && let Some(Value::Object(fields)) = schema.get("properties") {
        let names = fields.keys().cloned().collect();
        schema.insert("required".into(), names);
    }
    for (keyword, parts) in schema {
        let follow = |part| follow_serde(part, is_answer);
        match (keyword.as_str(), parts) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(follow),
            ("anyOf" | "allOf", Value::Array(parts)) => parts.iter_mut().for_each(follow),
            _ => {}
        }
    }
}
