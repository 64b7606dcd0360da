//! Outlast's parts of JSON files, edited in a syntax tree that keeps comments and layout.

use anyhow::{Context as _, Result};
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode},
};

use super::{Part, Program};

type Fields = Vec<(&'static str, CstInputValue)>;

/// `mcpServers.outlast`, for Claude Code.
pub(super) struct Server(pub(super) Program);

impl Server {
    fn fields(&self) -> Fields {
        let args = self.0.mcp_args().to_vec();
        vec![("type", "stdio".into()), ("command", (&*self.0.binary).into()), ("args", args.into())]
    }

    fn find(top: &CstObject) -> Option<CstObjectProp> {
        top.object_value("mcpServers")?.get("outlast")
    }
}

impl Part for Server {
    fn show(&self, text: &str) -> Result<String> {
        let (_root, top) = parse(text)?;
        let entry = Self::find(&top).and_then(|entry| entry.object_value());
        Ok(entry.map(|it| show("mcpServers.outlast", &it, self.fields())).unwrap_or_default())
    }

    fn install(&self, text: &str) -> Result<String> {
        let (root, top) = parse(text)?;
        set(&object(&object(&top, "mcpServers")?, "outlast")?, self.fields());
        Ok(root.to_string())
    }

    fn remove(&self, text: &str) -> Result<String> {
        let (root, top) = parse(text)?;
        if let Some(entry) = Self::find(&top) {
            entry.remove();
            prune(&top, "mcpServers");
        }
        Ok(finish(&root))
    }
}

/// The hook that runs when a turn ends. Claude Code and Codex write it in the same shape.
pub(super) struct StopHook {
    verb: &'static str,
    fields: Fields,
}

impl StopHook {
    pub(super) fn claude(program: &Program) -> Self {
        // The hook is the waiter itself, and would be killed after the default of ten minutes.
        const WEEK: u64 = 7 * 24 * 60 * 60;
        let mut hook = Self::new(program, "wake claude");
        hook.fields.extend([("asyncRewake", true.into()), ("timeout", WEEK.into())]);
        hook
    }

    pub(super) fn codex(program: &Program) -> Self {
        Self::new(program, "wake codex")
    }

    fn new(program: &Program, verb: &'static str) -> Self {
        let fields = vec![("type", "command".into()), ("command", program.command(verb).into())];
        Self { verb, fields }
    }

    /// Outlast's hooks, each with its group, wherever the binary was when they were written.
    fn find(&self, top: &CstObject) -> Vec<(CstObject, CstObject)> {
        let objects = |parent: &CstObject, name| -> Vec<_> {
            let elements = parent.array_value(name).map(|it| it.elements()).unwrap_or_default();
            elements.iter().filter_map(CstNode::as_object).collect()
        };
        let is_ours = |hook: &CstObject| {
            let command = hook.get("command")?.value()?.as_string_lit()?.decoded_value().ok()?;
            Some(command.contains("' --dir '") && command.ends_with(&format!("' {}", self.verb)))
        };
        let groups = top.object_value("hooks").map(|it| objects(&it, "Stop")).unwrap_or_default();
        groups
            .into_iter()
            .flat_map(|group| {
                objects(&group, "hooks").into_iter().map(move |it| (group.clone(), it))
            })
            .filter(|(_, hook)| is_ours(hook) == Some(true))
            .collect()
    }
}

impl Part for StopHook {
    fn show(&self, text: &str) -> Result<String> {
        let (_root, top) = parse(text)?;
        let hooks = self.find(&top).into_iter();
        Ok(hooks
            .map(|(_, hook)| show("hooks.Stop[].hooks[]", &hook, self.fields.clone()))
            .collect())
    }

    fn install(&self, text: &str) -> Result<String> {
        let (root, top) = parse(text)?;
        if let Some((_, hook)) = self.find(&top).first() {
            set(hook, self.fields.clone());
        } else {
            let groups = object(&top, "hooks")?.array_value_or_create("Stop");
            let hook = self.fields.iter().map(|(name, value)| (name.to_string(), value.clone()));
            let hooks = CstInputValue::Array(vec![CstInputValue::Object(hook.collect())]);
            // Last, because Codex remembers the hooks that it trusts by their positions.
            groups
                .context("`hooks.Stop` is not an array")?
                .append(CstInputValue::Object(vec![("hooks".into(), hooks)]));
        }
        Ok(root.to_string())
    }

    fn remove(&self, text: &str) -> Result<String> {
        let (root, top) = parse(text)?;
        for (group, hook) in self.find(&top) {
            hook.remove();
            prune(&group, "hooks");
            if group.get("hooks").is_none() {
                group.remove();
            }
        }
        if let Some(hooks) = top.object_value("hooks") {
            prune(&hooks, "Stop");
            prune(&top, "hooks");
        }
        Ok(finish(&root))
    }
}

/// The root must be kept for as long as the object is used.
fn parse(text: &str) -> Result<(CstRootNode, CstObject)> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    let root = CstRootNode::parse(text, &options).context("it is not valid JSON")?;
    let top = root.object_value_or_create().context("it is not a JSON object")?;
    Ok((root, top))
}

fn finish(root: &CstRootNode) -> String {
    let text = root.to_string();
    if is_hollow(&text) { "{}\n".into() } else { text }
}

fn object(parent: &CstObject, name: &str) -> Result<CstObject> {
    parent.object_value_or_create(name).with_context(|| format!("`{name}` is not an object"))
}

/// Fields that the user has added stay.
fn set(entry: &CstObject, fields: Fields) {
    for (name, value) in fields {
        match entry.get(name) {
            Some(field) => field.set_value(value),
            None => drop(entry.append(name, value)),
        }
    }
}

fn show(place: &str, entry: &CstObject, fields: Fields) -> String {
    let line = |(name, _)| Some(format!("{place}.{name} = {}\n", entry.get(name)?.value()?));
    fields.into_iter().filter_map(line).collect()
}

/// Removes a member that holds nothing, not even a comment.
fn prune(parent: &CstObject, name: &str) {
    let is_empty = |it: &CstObjectProp| it.value().is_some_and(|it| is_hollow(&it.to_string()));
    if let Some(member) = parent.get(name).filter(is_empty) {
        member.remove();
    }
}

fn is_hollow(json: &str) -> bool {
    matches!(json.split_whitespace().collect::<String>().as_str(), "{}" | "[]")
}
