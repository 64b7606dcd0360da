//! Expanding `${NAME}`, `~` and the other placeholders that agents allow in an MCP server's entry.

use std::{collections::BTreeMap, fs, sync::LazyLock};

use regex::{Captures, Regex};

use super::Environment;

/// What the MCP plugin replaces with the calling project's directory.
const PROJECT: &str = "${projectDir}";
const NAMES_FOR_PROJECT: [&str; 5] =
    ["projectDir", "workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR", "PWD"];

/// `${NAME}`, `${NAME:-default}` and `${env:NAME}`; opencode's `{env:NAME}` and `{file:PATH}`; `$NAME`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        \$\{ (?: (?<source>env|input) : )? (?<name>[A-Za-z_][\w.-]*|/) (?: :- (?<default>[^}]*) )? \}
        | \{env: (?<env>\w+) \}
        | \{file: (?<file>[^}]+) \}
        | \$ (?<bare>[A-Z_][A-Z0-9_]*) \b";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Where a piece of text is used in an entry, which decides how it is expanded.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A path, header or similar value. An unset variable is an error.
    Value,
    /// A program's argument. An unset variable stays as written, since some programs expand it
    /// themselves.
    Argument,
    /// A script for a shell. Any reference that the shell can expand stays as written.
    Script,
}

pub(super) struct Variables<'a> {
    environment: &'a Environment,
    /// The entry's own `env`, which takes precedence over `environment`.
    pub(super) own: BTreeMap<String, String>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(environment: &'a Environment) -> Self {
        Self { environment, own: BTreeMap::new() }
    }

    pub(super) fn get(&self, name: &str) -> Option<String> {
        self.own.get(name).cloned().or_else(|| self.environment.get(name))
    }

    pub(super) fn in_value(&self, field: &str, text: &str) -> Result<String, String> {
        self.expand(text, Place::Value).map_err(|why| format!("`{field}` {why}"))
    }

    pub(super) fn in_path(&self, field: &str, text: &str) -> Result<String, String> {
        self.in_value(field, &with_home(text))
    }

    pub(super) fn in_url(&self, text: &str) -> Result<String, String> {
        match self.in_value("url", text)? {
            url if url.contains(PROJECT) => {
                Err("`url` cannot name the project: one connection serves them all".into())
            }
            url => Ok(url),
        }
    }

    pub(super) fn in_argument(&self, text: &str) -> Result<String, String> {
        self.expand(&with_home(text), Place::Argument).map_err(|why| format!("`args` {why}"))
    }

    pub(super) fn in_script(&self, text: &str) -> Result<String, String> {
        self.expand(text, Place::Script).map_err(|why| format!("`args` {why}"))
    }

    fn expand(&self, text: &str, place: Place) -> Result<String, String> {
        let mut mistake = None;
        let expanded = REFERENCE.replace_all(text, |found: &Captures| {
            let value = self.value_of(found, place).unwrap_or_else(|why| {
                mistake.get_or_insert(why);
                None
            });
            value.unwrap_or_else(|| found[0].to_owned())
        });
        mistake.map_or(Ok(expanded.into_owned()), Err)
    }

    /// `None` leaves the reference as it is written.
    fn value_of(&self, found: &Captures, place: Place) -> Result<Option<String>, String> {
        let part = |name| found.name(name).map(|it| it.as_str());
        if let Some(path) = part("file") {
            let path = self.expand(&with_home(path), Place::Value)?;
            let text = fs::read_to_string(&path).map_err(|why| format!("needs {path}: {why}"))?;
            return Ok(Some(text.trim_start_matches('\u{feff}').trim().into()));
        }
        // A bare `$NAME` may be part of a password, so an unset one is left as written and is never
        // an error.
        if let Some(name) = part("bare") {
            return Ok(self.get(name).filter(|_| place == Place::Value));
        }
        let name = part("name").or(part("env")).unwrap_or_default();
        let is_shells_own = part("source").or(part("env")).is_none() && place == Place::Script;
        match name {
            _ if part("source") == Some("input") => Err(format!(
                "has {}, which only an editor can ask you for. Put the value in a variable, and \
                 write ${{THAT_NAME}}",
                &found[0]
            )),
            "PWD" if is_shells_own => Ok(None),
            _ if NAMES_FOR_PROJECT.contains(&name) => Ok(Some(PROJECT.into())),
            "userHome" => Ok(self.get("HOME").or_else(|| self.get("USERPROFILE"))),
            "/" | "pathSeparator" => Ok(Some(std::path::MAIN_SEPARATOR.into())),
            _ if is_shells_own => Ok(None),
            _ => match (self.get(name), part("default")) {
                (Some(value), default) if !value.is_empty() || default.is_none() => Ok(Some(value)),
                (_, Some(default)) => Ok(Some(default.into())),
                _ if place == Place::Value => Err(format!(
                    "needs the variable {name}, which is not set. Set it in a shell, and run \
                     `outlast reload` there"
                )),
                _ => Ok(None),
            },
        }
    }
}

/// Writes a leading `~` as a variable.
fn with_home(text: &str) -> String {
    match text.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("${{HOME}}{rest}"),
        _ => text.into(),
    }
}
