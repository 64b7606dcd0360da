//! Repairs a tool's input schema. Hosts and model APIs refuse a whole list of tools if one schema
//! is invalid or does not describe an object.

use jsonschema::Validator;
use serde_json::{Map, Value, json};

/// A schema with more mistakes than this is replaced by one that accepts any object.
const MAX_REPAIRS: usize = 100;

/// Returns the schema to offer, and a validator for inputs. If the schema needed a repair, there is
/// no validator, and the server checks the input itself.
pub(super) fn adapt(given: Value) -> (Value, Option<Validator>) {
    let anything = || (json!({"type": "object"}), None);
    let Value::Object(mut fields) = given else { return anything() };
    let kind = fields.insert("type".into(), "object".into());
    let is_object = kind.is_none_or(|kind| kind == "object");
    // MCP takes only an object as a property's schema, though JSON Schema takes a boolean too.
    let properties = fields.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(Map::values_mut).filter(|it| !it.is_object()) {
        *property = if *property == false { json!({"not": {}}) } else { json!({}) };
    }
    let mut schema = Value::Object(fields);
    for repairs in 0..MAX_REPAIRS {
        let place = match jsonschema::validator_for(&schema) {
            Ok(check) => return (schema, (is_object && repairs == 0).then_some(check)),
            Err(mistake) => mistake.instance_path().as_str().to_owned(),
        };
        let whole = schema.clone();
        drop_loose_references(&mut schema, &whole);
        if schema == whole && remove(&mut schema, &place).is_none() {
            break;
        }
    }
    anything()
}

/// Removes what a JSON pointer leads to.
fn remove(schema: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, last) = pointer.rsplit_once('/')?;
    match schema.pointer_mut(parent)? {
        Value::Object(fields) => fields.remove(&last.replace("~1", "/").replace("~0", "~")),
        Value::Array(items) => {
            last.parse().ok().filter(|&at| at < items.len()).map(|at| items.remove(at))
        }
        _ => None,
    }
}

/// Removes each reference that leads nowhere in `whole`, and each dialect that is not a standard
/// one. Nothing is ever fetched.
fn drop_loose_references(part: &mut Value, whole: &Value) {
    match part {
        Value::Object(fields) => fields.retain(|key, value| match (key.as_str(), value.as_str()) {
            ("$ref", Some(to)) => to.strip_prefix('#').and_then(|to| whole.pointer(to)).is_some(),
            ("$schema", Some(dialect)) => dialect.contains("://json-schema.org/draft"),
            _ => {
                drop_loose_references(value, whole);
                true
            }
        }),
        Value::Array(items) => items.iter_mut().for_each(|it| drop_loose_references(it, whole)),
        _ => {}
    }
}
