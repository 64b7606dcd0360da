//! Outlast's part of Codex's `config.toml`.

use anyhow::{Context as _, Result, anyhow};
use toml_edit::{Array, DocumentMut, Item, Table, TomlError, value};

use super::{Part, Program};

const SERVERS: &str = "mcp_servers";
const NAME: &str = "outlast";
const TIMEOUT: &str = "tool_timeout_sec";
/// Codex would give up on a call long before a job's own deadlines have a say.
const DAY: i64 = 24 * 60 * 60;

/// `[mcp_servers.outlast]`.
pub(super) struct Server(pub(super) Program);

impl Part for Server {
    fn show(&self, text: &str) -> Result<String> {
        let document = parse(text)?;
        let line = |key| {
            let value = document.get(SERVERS)?.get(NAME)?.get(key)?.as_value()?;
            Some(format!("{SERVERS}.{NAME}.{key} = {}\n", value.clone().decorated("", "")))
        };
        Ok(["command", "args", TIMEOUT].into_iter().filter_map(line).collect())
    }

    fn install(&self, text: &str) -> Result<String> {
        let mut document = parse(text)?;
        let servers = child(document.as_item_mut(), SERVERS)?;
        let entry = child(servers, NAME)?;
        for (key, mut new) in [
            ("command", value(&self.0.binary)),
            ("args", value(Array::from_iter(self.0.mcp_args()))),
        ] {
            if let (Some(old), Item::Value(new)) =
                (entry.get(key).and_then(Item::as_value), &mut new)
            {
                *new.decor_mut() = old.decor().clone();
            }
            entry[key] = new;
        }
        entry[TIMEOUT].or_insert(value(DAY));
        Ok(document.to_string())
    }

    fn remove(&self, text: &str) -> Result<String> {
        let mut document = parse(text)?;
        let servers = document.get_mut(SERVERS).and_then(Item::as_table_like_mut);
        let removed = servers.and_then(|servers| servers.remove(NAME));
        // Comments above a table belong to it in the tree, but may be about anything.
        let above = removed.as_ref().and_then(|it| it.as_table()?.decor().prefix()?.as_str());
        if let Some(comments) = above.filter(|above| above.contains('#')) {
            let trailing = document.trailing().as_str().unwrap_or_default();
            document.set_trailing(format!("{comments}{trailing}"));
        }
        Ok(document.to_string())
    }
}

/// The parser's own message quotes the line, which may hold a secret.
fn parse(text: &str) -> Result<DocumentMut> {
    text.parse().map_err(|error: TomlError| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("it is not valid TOML: line {}: {}", before.split('\n').count(), error.message())
    })
}

/// The table of this name. A new one is written in the style of its parent.
fn child<'a>(parent: &'a mut Item, name: &str) -> Result<&'a mut Item> {
    let mut table = Table::new();
    table.set_implicit(true);
    let new = if parent.is_table() { Item::Table(table) } else { value(table.into_inline_table()) };
    let child = parent[name].or_insert(new);
    child.is_table_like().then_some(child).with_context(|| format!("`{name}` is not a table"))
}
