//! The limits on request values that their Rust types do not express, as JSON Schema keywords.
//!
//! A field has the same meaning in every request, so its constraints are looked up by its name.

use serde_json::{Value, json};

const NO_CONTROLS: &str = r"^[^\u0000-\u001f\u007f-\u009f]*$";
const DURATION: &str = "^ *(0|([0-9]{1,9}(\\.[0-9]{1,3})? *(ms|msec|millis|s|secs?|seconds?|m|mins?|minutes?) *\
     |[0-9]{1,6}(\\.[0-9]{1,2})? *(h|hrs?|hours?|d|days?|w|wks?|weeks?|M|months?|y|yrs?|years?) *\
     |[0-9]{1,12} *(ns|nsec|nanos|us|µs|usec) *){1,8}) *$";
const UNDER_10_MS: &str = r"^ *(0+(\.0+|\.00[0-9] *s[a-z]*)? *[a-zA-Z]* *|0*[0-9](\.[0-9]+)? *(ms|msec|millis) *|[0-9]+ *[nuµ][a-z]+ *)+$";
const SIZE: &str = r"^ *([0-9]{1,19}|[0-9]{1,12}(\.[0-9]+)? *([bB]|[kKmMgGtTpP][iI]?[bB]?)) *$";
const KEY: &str = "^(.|alt[-+].|ctrl[-+][@-_a-z]|f[1-9]|f1[0-2]|enter|return|tab|shift-tab|space|backspace\
     |esc|escape|up|down|left|right|home|end|insert|delete|page-up|page-down)$";
/// The digits of a job's id.
const DIGITS: &str = "[0-9a-hjkmnp-tv-z]{12}";

/// Adds the constraints of the types that are written as text.
pub(super) fn constrain_ids(schemas: &mut Value) {
    add(&mut schemas["SessionId"], label(512));
    add(&mut schemas["JobId"], json!({"pattern": format!("^job_{DIGITS}$")}));
    let notice = format!("^ntc_{DIGITS}(_[0-9]{{1,9}}|_q[0-9a-f]{{8}})?$");
    add(&mut schemas["NoticeId"], json!({"pattern": notice}));
}

/// Adds the constraints of a parameter of the operation `operation`.
pub(super) fn constrain_parameter(operation: &str, parameter: &mut Value) {
    let name = parameter["name"].as_str().unwrap_or_default().to_owned();
    if name == "pending" {
        parameter["required"] = true.into();
    }
    add(&mut parameter["schema"], of_field(operation, &name));
}

/// Adds the constraints of the schema `name`, which a request's body has.
pub(super) fn constrain_body(name: &str, schema: &mut Value) {
    let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) else { return };
    for (field, schema) in fields {
        let constraints = of_field(name, field);
        // In JSON, a size and the duration 0 can be numbers too.
        let number = match constraints["pattern"].as_str() {
            Some(DURATION) if field != "lease" => Some(json!({"type": "integer", "enum": [0]})),
            Some(SIZE) => Some(json!({"type": "integer", "minimum": 0})),
            _ => None,
        };
        add(schema, constraints);
        if let Some(pair) = schema.get_mut("items").filter(|it| it.get("prefixItems").is_some()) {
            pair["minItems"] = 2.into();
        }
        if let (Some(number), Some(keywords)) = (number, schema.as_object_mut()) {
            let text =
                json!({"type": keywords.remove("type"), "pattern": keywords.remove("pattern")});
            keywords.insert("anyOf".into(), json!([text, number]));
        }
    }
    if name == "CallRequest" {
        let given = json!({"type": "string"});
        schema["not"] = json!({"required": ["key", "retry_key"], "properties": {"key": given, "retry_key": given}});
    }
}

/// `owner` is the id of an operation, or the name of a body's schema.
fn of_field(owner: &str, field: &str) -> Value {
    match (owner, field) {
        ("RegisterRequest", "tool") => json!({"pattern": r"\S"}),
        ("RegisterRequest", "token") => json!({"pattern": "^[!-~]{16,128}$"}),
        ("CallRequest" | "RegisterRequest", "name") => label(128),
        ("InputRequest", "keys") => json!({"items": {"type": "string", "pattern": KEY}}),
        ("listJobs", "after") => json!({"pattern": format!("^[0-9a-f]{{16}}job_{DIGITS}$")}),
        ("Search", "after") => json!({"pattern": "^[0-9]{1,18}-[0-9]{1,18}-[0-9]{1,18}$"}),
        ("Search", "grep") => json!({"format": "regex", "maxLength": 4096}),
        ("Search", "width") => json!({"minimum": 80}),
        (_, "after") => json!({"format": "uint64"}),
        (_, "session" | "key" | "retry_key" | "call_id") => label(512),
        (_, "id") if !owner.starts_with(char::is_uppercase) => json!({"minLength": 1}),
        ("listJobs", "project") => json!({"pattern": "^/"}),
        (_, "limit") => json!({"minimum": 1}),
        (_, "pending") => json!({"enum": [true]}),
        (_, "max_size") => json!({"pattern": SIZE}),
        // The shortest lease is 10ms.
        (_, "lease") => {
            json!({"pattern": DURATION, "not": {"type": "string", "pattern": UNDER_10_MS}})
        }
        (
            _,
            "timeout"
            | "idle_timeout"
            | "background_after"
            | "default_background_after"
            | "detach_within"
            | "elapsed"
            | "wait"
            | "max_age",
        ) => json!({"pattern": DURATION}),
        _ => json!({}),
    }
}

/// A name of at most `most` characters. The routes count bytes, which JSON Schema cannot express.
fn label(most: usize) -> Value {
    json!({"minLength": 1, "maxLength": most, "pattern": NO_CONTROLS})
}

/// Adds constraints to a schema, unless it is a `$ref`, whose target has its own.
fn add(schema: &mut Value, constraints: Value) {
    if let (Some(schema), Value::Object(constraints)) = (schema.as_object_mut(), constraints)
        && schema.contains_key("type")
    {
        schema.extend(constraints);
    }
}
