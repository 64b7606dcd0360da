//! Tools: what a model can call.

use std::{marker::PhantomData, sync::Arc};

use outlast_protocol::{Caller, Ending, Policy, SessionId};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{BoxError, Context, Error, Spec, Work};

/// Turns a call's input into [`Work`]. For most tools [`FnTool`] is enough.
pub trait Tool: Send + Sync + 'static {
    /// What a model is told of it.
    fn info(&self) -> ToolInfo;

    /// Checks the input, and describes the work without starting it: the call may yet be denied.
    /// An error refuses the call, and no job is made.
    fn prepare(&self, input: Value, origin: &Origin) -> Result<Work, BoxError>;
}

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
}

impl ToolInfo {
    /// A tool with this schema, as it stands.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: Value,
    ) -> Self {
        Self { name: name.into(), description: description.into(), input_schema, annotations: None }
    }

    /// A tool whose input is an `I`.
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

/// Where a call comes from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Origin {
    /// The calling session.
    pub session: SessionId,
    /// The calling process's surroundings.
    pub caller: Arc<Caller>,
}

impl Origin {
    /// The id for a new child of the calling session.
    pub fn child_session(&self) -> Result<SessionId, Error> {
        Ok(self.session.child(crate::link::random()?)?)
    }
}

/// Reads a tool's input. The error names the field that is wrong.
pub fn parse_input<I: DeserializeOwned>(input: Value) -> Result<I, BoxError> {
    serde_path_to_error::deserialize(input).map_err(|error| error.to_string().into())
}

/// A tool made of an async function. Its input type gives both the schema and the check.
pub struct FnTool<I, F> {
    info: ToolInfo,
    declared: Policy,
    function: Arc<F>,
    input: PhantomData<fn(I)>,
}

impl<I: JsonSchema, F> FnTool<I, F> {
    /// A tool that runs `function` for each call.
    pub fn new<R, T>(name: impl Into<String>, description: impl Into<String>, function: F) -> Self
    where
        F: Fn(I, Context) -> R,
        R: Future<Output = Result<T, BoxError>>,
    {
        let info = ToolInfo::of::<I>(name, description);
        Self { info, declared: Policy::default(), function: Arc::new(function), input: PhantomData }
    }

    /// Declares the tool's own clocks, or bars it from the background.
    pub fn declare(self, declared: Policy) -> Self {
        Self { declared, ..self }
    }
}

impl<I, F, R, T> Tool for FnTool<I, F>
where
    I: DeserializeOwned + Send + 'static,
    F: Fn(I, Context) -> R + Send + Sync + 'static,
    R: Future<Output = Result<T, BoxError>> + Send + 'static,
    T: Into<Ending>,
{
    fn info(&self) -> ToolInfo {
        self.info.clone()
    }

    fn prepare(&self, input: Value, _: &Origin) -> Result<Work, BoxError> {
        let (input, function) = (parse_input(input)?, self.function.clone());
        Ok(Work::new(Spec::new(&self.info.name).declare(self.declared), move |cx| {
            function(input, cx)
        }))
    }
}

#[cfg(test)]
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
