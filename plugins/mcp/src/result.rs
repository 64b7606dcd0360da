//! Turns a server's result into a job's ending.

use outlast_actors::{Attachment, BoxError, Ending, ToolResult, parse_input, text};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{McpServer, connection::failure};

/// The fields of a content block that [`Attachment`] lacks. They go in the result's metadata.
const DETAILS: [&str; 5] = ["title", "description", "size", "annotations", "icons"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    content: Option<Vec<Value>>,
    structured_content: Option<Value>,
    is_error: Option<bool>,
    #[serde(rename = "_meta")]
    meta: Option<Value>,
}

/// Text, an image, audio, a link, or a resource with its contents: they share their field names.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block {
    r#type: Option<String>,
    name: Option<String>,
    mime_type: Option<String>,
    uri: Option<String>,
    text: Option<String>,
    #[serde(alias = "blob")]
    data: Option<String>,
    resource: Option<Box<Block>>,
}

impl Block {
    fn has_content(&self) -> bool {
        self.text.is_some() || self.data.is_some() || self.uri.is_some() || self.resource.is_some()
    }
}

pub(super) fn ending(server: &McpServer, reply: Value) -> Result<Ending, BoxError> {
    let reply: Reply = parse_input(reply)
        .map_err(|error| failure(server, &format!("its answer is not a tool's result: {error}")))?;
    let mut result = ToolResult::default();
    let (mut texts, mut details) = (Vec::new(), Map::new());
    for given in reply.content.unwrap_or_default() {
        // A block that cannot be understood is still something that a model can read.
        let Some(mut block) = Block::deserialize(&given).ok().filter(Block::has_content) else {
            texts.push(given.as_str().map_or_else(|| given.to_string(), Into::into));
            continue;
        };
        if block.r#type.as_deref() == Some("text") {
            texts.extend(block.text);
            continue;
        }
        let detail = |&name: &&str| Some((name.into(), given.get(name)?.clone()));
        let own: Map<_, _> = DETAILS.iter().filter_map(detail).collect();
        if !own.is_empty() {
            details.insert(result.files.len().to_string(), own.into());
        }
        let block = block.resource.take().map_or(block, |resource| *resource);
        let mut file = Attachment::default();
        file.name = block.name;
        file.mime_type = block.mime_type;
        file.uri = block.uri;
        file.text = block.text;
        file.data = block.data;
        result.files.push(file);
    }
    result.text = match &reply.structured_content {
        Some(value) if texts.is_empty() => value.to_string(),
        _ => texts.join("\n"),
    };
    result.structured = reply.structured_content;
    result.metadata = reply.meta;
    if !details.is_empty()
        && let Value::Object(metadata) = result.metadata.get_or_insert_with(|| Map::new().into())
    {
        metadata.insert("outlast/files".into(), details.into());
    }
    let ending = match (reply.is_error, result.text.trim()) {
        (Some(true), "") => Ending::failed("the tool reported an error"),
        (Some(true), said) => Ending::failed(text::one_line(&text::plain(said), 200)),
        _ => Ending::succeeded(),
    };
    Ok(ending.with_result(result))
}
