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
        Ok(entry
            .map(|it| show("mcpServers.outlast", &it, names(self.fields())))
            .unwrap_or_default())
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

/// One hook. Claude Code and Codex write them in the same shape.
pub(super) struct Hook {
    event: &'static str,
    matcher: Option<&'static str>,
    command: String,
    form: Form,
    options: Fields,
}

/// How a host runs a hook's command.
enum Form {
    /// In a shell. Outlast's hook is known by how that line ends.
    Shell { ending: String },
    /// As a program, with `--dir`, the directory and the verb. Only Claude Code has this form.
    Direct { args: Vec<String> },
}

impl Hook {
    pub(super) fn new(event: &'static str, program: &Program, verb: &str) -> Self {
        let (ending, command) = (format!("' {verb}"), program.command(verb));
        Self { event, matcher: None, command, form: Form::Shell { ending }, options: Vec::new() }
    }

    pub(super) fn without_shell(event: &'static str, program: &Program, verb: &str) -> Self {
        let args = ["--dir", &program.directory].into_iter().chain(verb.split(' '));
        let form = Form::Direct { args: args.map(String::from).collect() };
        Self { event, matcher: None, command: program.binary.clone(), form, options: Vec::new() }
    }

    pub(super) fn with(mut self, option: &'static str, value: impl Into<CstInputValue>) -> Self {
        self.options.push((option, value.into()));
        self
    }

    pub(super) fn matching(self, tools: &'static str) -> Self {
        Self { matcher: Some(tools), ..self }
    }

    /// Turns any failure of the hook into exit code 1. Code 2 would block the user's prompt or the
    /// call, and a damaged or older `outlast` can exit with it. A hook that runs without a shell is
    /// left as it is.
    pub(super) fn never_blocking(self) -> Self {
        let Form::Shell { ending } = &self.form else { return self };
        let form = Form::Shell { ending: format!("{ending} || exit 1") };
        let command = format!("{} || exit 1", self.command.trim_start_matches("exec "));
        Self { command, form, ..self }
    }

    fn fields(&self) -> Fields {
        let own = [("type", "command".into()), ("command", self.command.clone().into())];
        let args = match &self.form {
            Form::Shell { .. } => None,
            Form::Direct { args } => Some(("args", args.clone().into())),
        };
        own.into_iter().chain(args).chain(self.options.clone()).collect()
    }

    /// Whether `hook` is this one, whatever program and directory it names.
    fn is(&self, hook: &CstObject) -> Option<bool> {
        let command = text(hook, "command")?;
        Some(match &self.form {
            Form::Shell { ending } => command.contains("' --dir '") && command.ends_with(ending),
            Form::Direct { args } => {
                let found = hook.array_value("args")?.elements();
                let found = found.iter().map(|it| it.as_string_lit()?.decoded_value().ok());
                let found: Vec<_> = found.collect::<Option<_>>()?;
                found.first() == args.first() && found.get(2..) == args.get(2..)
            }
        })
    }

    /// Outlast's hooks, each with its group, wherever the binary was when they were written.
    fn find(&self, top: &CstObject) -> Vec<(CstObject, CstObject)> {
        let objects = |parent: &CstObject, name| -> Vec<_> {
            let elements = parent.array_value(name).map(|it| it.elements()).unwrap_or_default();
            elements.iter().filter_map(CstNode::as_object).collect()
        };
        let groups =
            top.object_value("hooks").map(|it| objects(&it, self.event)).unwrap_or_default();
        groups
            .into_iter()
            .flat_map(|group| {
                objects(&group, "hooks").into_iter().map(move |it| (group.clone(), it))
            })
            .filter(|(_, hook)| self.is(hook) == Some(true))
            .collect()
    }
}

impl Part for Hook {
    fn show(&self, text: &str) -> Result<String> {
        let (_root, top) = parse(text)?;
        let hooks = self.find(&top).into_iter();
        Ok(hooks
            .map(|(_, hook)| {
                show(&format!("hooks.{}[].hooks[]", self.event), &hook, names(self.fields()))
            })
            .collect())
    }

    fn install(&self, text: &str) -> Result<String> {
        let (root, top) = parse(text)?;
        if let Some((_, hook)) = self.find(&top).first() {
            set(hook, self.fields());
        } else {
            let groups = object(&top, "hooks")?.array_value_or_create(self.event);
            let hook = self.fields().into_iter().map(|(name, value)| (name.to_string(), value));
            let hooks = CstInputValue::Array(vec![CstInputValue::Object(hook.collect())]);
            let matcher = self.matcher.map(|tools| ("matcher".into(), tools.into()));
            // Last, because Codex remembers the hooks that it trusts by their positions.
            groups.with_context(|| format!("`hooks.{}` is not an array", self.event))?.append(
                CstInputValue::Object(
                    matcher.into_iter().chain([("hooks".into(), hooks)]).collect(),
                ),
            );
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
            prune(&hooks, self.event);
            prune(&top, "hooks");
        }
        Ok(finish(&root))
    }
}

/// The root must be kept for as long as the object is used.
pub(super) fn parse(text: &str) -> Result<(CstRootNode, CstObject)> {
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

pub(super) fn finish(root: &CstRootNode) -> String {
    let text = root.to_string();
    if is_empty_container(&text) { "{}\n".into() } else { text }
}

fn object(parent: &CstObject, name: &str) -> Result<CstObject> {
    parent.object_value_or_create(name).with_context(|| format!("`{name}` is not an object"))
}

/// Fields that the user has added stay.
pub(super) fn set(entry: &CstObject, fields: Fields) {
    for (name, value) in fields {
        match entry.get(name) {
            Some(field) => field.set_value(value),
            None => drop(entry.append(name, value)),
        }
    }
}

pub(super) fn text(entry: &CstObject, name: &str) -> Option<String> {
    entry.get(name)?.value()?.as_string_lit()?.decoded_value().ok()
}

fn names(fields: Fields) -> impl Iterator<Item = &'static str> {
    fields.into_iter().map(|(name, _)| name)
}

pub(super) fn show(
    place: &str,
    entry: &CstObject,
    names: impl IntoIterator<Item = &'static str>,
) -> String {
    let line = |name| Some(format!("{place}.{name} = {}\n", entry.get(name)?.value()?));
    names.into_iter().filter_map(line).collect()
}

/// Removes a member that holds nothing, not even a comment.
pub(super) fn prune(parent: &CstObject, name: &str) {
    let is_empty =
        |it: &CstObjectProp| it.value().is_some_and(|it| is_empty_container(&it.to_string()));
    if let Some(member) = parent.get(name).filter(is_empty) {
        member.remove();
    }
}

fn is_empty_container(json: &str) -> bool {
    matches!(json.split_whitespace().collect::<String>().as_str(), "{}" | "[]")
}
