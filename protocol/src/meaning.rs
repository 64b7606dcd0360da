//! Correcting the obvious slips in an input that a tool has refused.
//!
//! Models have habits: `null` or `""` for a field that they mean to leave out, `"8080"` for a number,
//! a list written as text. The tool's schema says what each field should be, and a value is changed
//! only if it does not fit there and has one reading that does. Anything else is left for the tool to
//! refuse.

use serde_json::{Map, Number, Value};

/// A schema can refer to itself without end.
const MAX_DEPTH: usize = 32;

/// The input with its slips corrected, or `None` if it has none.
pub fn as_meant(input: &Value, schema: &Value) -> Option<Value> {
    let mut meant = if input.is_null() { Map::new().into() } else { input.clone() };
    Shape { schema, root: schema, depth: 0 }.mend(&mut meant);
    (meant != *input).then_some(meant)
}

/// One part of a schema.
#[derive(Clone, Copy)]
struct Shape<'a> {
    schema: &'a Value,
    /// The whole schema, where a `$ref` leads.
    root: &'a Value,
    depth: usize,
}

impl<'a> Shape<'a> {
    fn part(self, schema: &'a Value) -> Self {
        Self { schema, depth: self.depth + 1, ..self }
    }

    /// The alternatives of which a value must fit one, with `$ref`, `anyOf` and `oneOf` expanded.
    fn choices(self) -> Vec<Self> {
        if self.depth > MAX_DEPTH {
            return vec![self.part(&Value::Null)];
        }
        let pointer = self.schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        if let Some(target) = pointer.and_then(|it| self.root.pointer(it)) {
            return self.part(target).choices();
        }
        let listed = self.schema["anyOf"].as_array().or(self.schema["oneOf"].as_array());
        match listed.filter(|_| self.schema["type"].is_null()) {
            // Nested choices multiply, so each level of them uses up a large part of the depth
            // limit.
            Some(listed) => {
                let deeper = Self { depth: self.depth + 8, ..self };
                listed.iter().flat_map(|choice| deeper.part(choice).choices()).collect()
            }
            None => vec![self],
        }
    }

    /// Whether the value has the right type and, if the shape lists its values, is one of them.
    fn fits(self, value: &Value) -> bool {
        let is = |kind: &Value| match value {
            Value::Null => kind == "null",
            Value::Bool(_) => kind == "boolean",
            Value::Number(number) => kind == "number" || (kind == "integer" && !number.is_f64()),
            Value::String(_) => kind == "string",
            Value::Array(_) => kind == "array",
            Value::Object(_) => kind == "object",
        };
        let has_type = match &self.schema["type"] {
            Value::Null => true,
            Value::Array(kinds) => kinds.iter().any(is),
            kind => is(kind),
        };
        has_type && self.schema["enum"].as_array().is_none_or(|listed| listed.contains(value))
    }

    fn mend(self, value: &mut Value) {
        let choices = self.choices();
        let fits = |value: &Value| choices.iter().any(|choice| choice.fits(value));
        if !fits(value) {
            let listed = choices.iter().filter_map(|it| it.schema["enum"].as_array()).flatten();
            let Some(reading) = readings(value, listed).into_iter().find(fits) else { return };
            *value = reading;
        }
        let fitting: Vec<_> = choices.iter().filter(|choice| choice.fits(value)).collect();
        match (&fitting[..], value) {
            ([shape], Value::Object(fields)) => shape.mend_fields(fields),
            ([shape], Value::Array(items)) => {
                items.iter_mut().for_each(|item| shape.part(&shape.schema["items"]).mend(item));
            }
            _ => {}
        }
    }

    fn mend_fields(self, fields: &mut Map<String, Value>) {
        let (known, others) = (&self.schema["properties"], &self.schema["additionalProperties"]);
        let required = self.schema["required"].as_array();
        fields.retain(|name, value| {
            let is_optional = required.is_none_or(|all| all.iter().all(|it| it != name));
            let is_dropped = match known.get(name) {
                Some(field) => is_optional && self.part(field).takes_as_unset(value),
                // An unknown field that is null is dropped, unless the object is a map with free
                // keys. There a null may mean something.
                None => value.is_null() && known.is_object() && !others.is_object(),
            };
            if !is_dropped {
                self.part(known.get(name).unwrap_or(others)).mend(value);
            }
            !is_dropped
        });
    }

    /// Whether this is a way to write "nothing", and cannot be a value of this shape.
    fn takes_as_unset(self, value: &Value) -> bool {
        let choices = self.choices();
        let mut fitting = choices.iter().filter(|choice| choice.fits(value));
        let starts_above_zero =
            |shape: &Self, keyword: &str| shape.schema[keyword].as_f64() > Some(0.0);
        match value {
            Value::Number(number) if number.as_u64() == Some(0) => {
                let mut fitting = fitting.peekable();
                fitting.peek().is_some()
                    && fitting.all(|shape| {
                        starts_above_zero(shape, "minimum") || shape.schema["exclusiveMinimum"] == 0
                    })
            }
            Value::String(text) if text.is_empty() => fitting.all(|shape| {
                starts_above_zero(shape, "minLength") || shape.schema["format"].is_string()
            }),
            Value::String(text) => is_word_for_nothing(text) && fitting.next().is_none(),
            Value::Array(items) => items.is_empty() && fitting.next().is_none(),
            Value::Object(fields) => fields.is_empty() && fitting.next().is_none(),
            Value::Null => fitting.next().is_none(),
            Value::Bool(_) | Value::Number(_) => false,
        }
    }
}

fn is_word_for_nothing(text: &str) -> bool {
    ["", "null", "none", "undefined"].contains(&text.trim().to_lowercase().as_str())
}

/// What else a value could be meant as, the likeliest first. `listed` are the values of an enum.
fn readings<'a>(value: &Value, listed: impl Iterator<Item = &'a Value>) -> Vec<Value> {
    let mut readings = Vec::new();
    match value {
        Value::Null => return readings,
        Value::String(text) => {
            let text = text.trim();
            let is_same = |it: &&Value| it.as_str().is_some_and(|it| it.eq_ignore_ascii_case(text));
            if let [only] = listed.filter(is_same).collect::<Vec<_>>()[..] {
                readings.push(only.clone());
            }
            readings.extend(text.to_lowercase().parse::<bool>().ok().map(Value::Bool));
            match serde_json::from_str(text) {
                Ok(Value::Number(number)) => readings.extend(readings_of_number(&number)),
                Ok(parsed) => readings.push(parsed),
                // Text that looks like a list but does not parse must not become a list with that
                // text as its one item.
                Err(_) if text.starts_with('[') => return readings,
                Err(_) => {}
            }
        }
        Value::Number(number) => {
            readings.extend(readings_of_number(number));
            readings.push(number.to_string().into());
        }
        Value::Bool(flag) => readings.push(flag.to_string().into()),
        Value::Array(_) | Value::Object(_) => {}
    }
    readings.push(Value::Array(vec![value.clone()]));
    readings
}

fn readings_of_number(number: &Number) -> Vec<Value> {
    let whole = number.to_string().trim_end_matches(".0").parse::<i64>().ok();
    let flag = whole.filter(|it| matches!(it, 0 | 1)).map(|it| Value::Bool(it == 1));
    [Some(number.clone().into()), whole.map(Value::from), flag].into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> Value {
        json!({"type": "object", "required": ["path"], "$defs": {"count": {"type": "integer"}},
        "properties": {
            "path": {"type": "string"},
            "note": {"type": "string"},
            "url": {"type": "string", "format": "uri"},
            "head": {"type": "integer", "minimum": 1},
            "skip": {"anyOf": [{"$ref": "#/$defs/count"}, {"type": "null"}]},
            "deep": {"type": "boolean"},
            "sort": {"type": "string", "enum": ["name", "none"]},
            "tags": {"type": "array", "items": {"type": "string"}},
            "env": {"type": "object", "additionalProperties": {"type": "string"}},
        }})
    }

    #[test]
    fn a_value_with_one_reading_that_fits_gets_it() {
        for (given, meant) in [
            (json!({"note": null, "head": "", "deep": "None", "other": null}), json!({})),
            (json!({"head": 0, "sort": "", "url": "", "env": [], "note": {}}), json!({})),
            (json!({"head": " 20", "skip": "3"}), json!({"head": 20, "skip": 3})),
            (json!({"head": 20.0, "deep": "True"}), json!({"head": 20, "deep": true})),
            (json!({"deep": 0, "note": 7}), json!({"deep": false, "note": "7"})),
            (json!({"sort": "Name", "tags": "a"}), json!({"sort": "name", "tags": ["a"]})),
            (json!({"tags": "[\"a\", 1]"}), json!({"tags": ["a", "1"]})),
            (
                json!({"env": {"PORT": 80, "CI": true}}),
                json!({"env": {"PORT": "80", "CI": "true"}}),
            ),
            (json!("{\"path\": \"a\", \"head\": null}"), json!({"path": "a"})),
            (json!(null), json!({})),
        ] {
            assert_eq!(as_meant(&given, &schema()), Some(meant), "{given}");
        }
    }

    #[test]
    fn a_value_that_fits_or_has_no_plain_reading_is_left() {
        for given in [
            json!({"path": "", "note": "", "skip": null, "sort": "none", "tags": [], "deep": false}),
            json!({"note": "null", "skip": 0}),
            json!({"path": null}),
            json!({"head": 1.5, "deep": 2, "skip": "three", "tags": "[a, b]", "env": {"A": null}}),
        ] {
            assert_eq!(as_meant(&given, &schema()), None, "{given}");
        }
    }

    #[test]
    fn a_schema_that_refers_to_itself_is_no_trap() {
        let again = json!({"$ref": "#"});
        let lists = json!({"type": "array", "items": again});
        assert_eq!(as_meant(&json!({"a": 1}), &json!({"anyOf": [again, again, again]})), None);
        assert!(as_meant(&json!(1), &lists).is_some_and(|it| it.is_array()));
    }
}
