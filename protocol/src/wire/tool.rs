//! How a tool is described to a model.

#[cfg(feature = "schemars")]
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool as a model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ToolInfo {
    /// The name to call it by.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// The JSON Schema of its input.
    pub input_schema: Value,
    /// Hints for a host, as MCP spells them: `title`, `readOnlyHint` and so on. Nothing checks them.
    pub annotations: Option<Value>,
    /// Guidance for a model on all the tools of its plugin, such as an MCP server's `instructions`.
    /// Only one of those tools carries it.
    #[serde(default)]
    pub instructions: Option<String>,
}

impl ToolInfo {
    /// A tool with this schema, as it stands.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: Value,
    ) -> Self {
        let (name, description) = (name.into(), description.into());
        Self { name, description, input_schema, annotations: None, instructions: None }
    }

    /// A tool whose input is an `I`.
    #[cfg(feature = "schemars")]
    pub fn of<I: JsonSchema>(name: impl Into<String>, description: impl Into<String>) -> Self {
        // Models do best with a schema that has no references to follow.
        let mut settings = SchemaSettings::draft2020_12();
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
        let mut schema = settings
            .with_transform(RecursiveTransform(simplify))
            .into_generator()
            .into_root_schema_for::<I>();
        schema.remove("title");
        schema.remove("description");
        schema.ensure_object().entry("type").or_insert("object".into());
        Self::new(name, description, schema.into())
    }
}

/// Drops what some model providers refuse: a list of types for an optional field, and Rust's own
/// number formats.
#[cfg(feature = "schemars")]
fn simplify(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get("type")
        && let [only, null] = &types[..]
        && null == "null"
    {
        schema.insert("type".into(), only.clone());
    }
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
    if schema.get("type").is_some_and(|kind| kind == "integer" || kind == "number") {
        schema.remove("format");
    }
}

#[cfg(all(test, feature = "schemars"))]
mod tests {
    use super::*;

    #[test]
    fn an_optional_field_has_one_plain_type() {
        #[derive(JsonSchema)]
        #[expect(dead_code, reason = "only its schema is used")]
        struct Input {
            port: Option<i32>,
        }
        let expected =
            serde_json::json!({"type": "object", "properties": {"port": {"type": "integer"}}});
        assert_eq!(ToolInfo::of::<Input>("tool", "").input_schema, expected);
    }
}
