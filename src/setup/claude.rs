//! What Outlast adds to Claude Code: its MCP server, its hooks, and a prefix for its Bash calls.

use std::{env, fs, path::Path};

use anyhow::{Context as _, Result, ensure};
use jsonc_parser::cst::CstObject;
use outlast_system::CAN;

use super::{
    Part, Parts, Program, Unwanted,
    hosts::{or_home, variable},
    json::{self, Hook},
    own_file::OwnFile,
    program::quote,
};
use crate::wake::Pairing;

const SCRIPT: &str = "outlast-prefix";
const PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";
/// The variable that saves the user's own prefix from the same file. That prefix is restored when
/// Outlast's is removed.
const REPLACED: &str = "OUTLAST_REPLACED_PREFIX";
/// The variable that saves a prefix from another settings file or from the environment, which
/// Outlast's would override.
const INHERITED: &str = "OUTLAST_INHERITED_PREFIX";

pub(super) fn parts(program: &Program, project: Option<&Path>, takes_bash: bool) -> Result<Parts> {
    let moved = variable("CLAUDE_CONFIG_DIR");
    let servers = project.map(|root| root.join(".mcp.json"));
    let servers = servers.or(moved.as_ref().map(|folder| folder.join(".claude.json")));
    let users = std::path::absolute(or_home(moved, ".claude")?)?;
    let folder = project.map_or(users.clone(), |root| root.join(".claude"));
    let (script, settings) = (folder.join(SCRIPT), folder.join("settings.json"));

    let path = script.to_str().filter(|path| !path.contains(" -")).map(String::from);
    ensure!(
        path.is_some() || !takes_bash,
        "Claude Code cannot run {script:?}, which has ` -` in it or is not UTF-8; use --no-bash"
    );
    let beneath = project.map(|_| [settings.clone(), users.join("settings.json")]);
    let beneath = beneath.into_iter().flatten().filter_map(|file| prefix_in(&file));
    let inherited = beneath.chain(env::var(PREFIX)).next().filter(|prefix| is_users_own(prefix));
    let wanted = |part: Box<dyn Part>| if takes_bash { part } else { Box::new(Unwanted(part)) };
    let prefix = wanted(Box::new(Prefix { script: path.unwrap_or_default(), inherited }));
    let source = include_str!("../../integrations/claude/prefix.sh");

    let mut parts: Parts =
        vec![(or_home(servers, ".claude.json")?, Box::new(json::Server(program.clone())))];
    if takes_bash || !is_running(program) {
        parts.insert(0, (script, wanted(Box::new(OwnFile::new(source, "#", program, quote)))));
    }
    let mut hooks = hooks(program);
    match project {
        // The prefix goes in the local settings. A project's `settings.json` is shared, and on a
        // machine without the script every command would fail.
        Some(_) => parts.push((folder.join("settings.local.json"), prefix)),
        None => hooks.push(prefix),
    }
    parts.push((settings, Box::new(hooks)));
    Ok(parts)
}

/// Whether Claude Code is running. If so, the prefix script must stay, because Claude Code keeps
/// running every command and hook through it.
pub(super) fn is_running(program: &Program) -> bool {
    let is_run_by_it = env::var(PREFIX).is_ok_and(|prefix| is_ours(&prefix));
    is_run_by_it || Pairing::is_any_live(Path::new(&program.directory))
}

fn hooks(program: &Program) -> Vec<Box<dyn Part>> {
    // The waking hook runs for as long as the agent is idle, and the default timeout would kill it
    // after ten minutes.
    const WEEK: u64 = 7 * 24 * 60 * 60;
    // On Windows, Claude Code runs hooks in Git Bash or PowerShell, and no command line suits both.
    let hook = if CAN.count_on_sh { Hook::new } else { Hook::without_shell };
    let waiter = |event| {
        hook(event, program, "wake claude")
            .with("asyncRewake", true)
            .with("timeout", WEEK)
            // Without these, even a success is shown as a blocking error.
            .with("rewakeMessage", "Outlast has news of this conversation's jobs:")
            .with("rewakeSummary", "News of a background job")
    };
    let quick = |event| hook(event, program, "claude hook").never_blocking();
    let hooks = [
        waiter("Stop"),
        waiter("SessionStart"),
        quick("SessionStart"),
        quick("UserPromptSubmit"),
        quick("PreToolUse").matching("^mcp__outlast__"),
        quick("PostToolUse").matching("^(Bash|TaskStop|mcp__outlast__.*)$"),
    ];
    hooks.into_iter().map(|hook| Box::new(hook) as _).collect()
}

fn is_users_own(prefix: &str) -> bool {
    !prefix.is_empty() && !is_ours(prefix)
}

fn is_ours(prefix: &str) -> bool {
    Path::new(prefix).ends_with(SCRIPT)
}

fn prefix_in(settings: &Path) -> Option<String> {
    let text = fs::read_to_string(settings).ok()?;
    let (_root, top) = json::parse(text.trim_start_matches('\u{feff}')).ok()?;
    json::text(&top.object_value("env")?, PREFIX)
}

/// `env.CLAUDE_CODE_SHELL_PREFIX`. If the user has a prefix of their own, it is saved in another
/// variable, and our script runs it.
struct Prefix {
    script: String,
    inherited: Option<String>,
}

impl Prefix {
    /// The file's variables, if the prefix among them is Outlast's.
    fn find(top: &CstObject) -> Option<CstObject> {
        top.object_value("env").filter(|env| json::text(env, PREFIX).is_some_and(|it| is_ours(&it)))
    }
}

impl Part for Prefix {
    fn show(&self, text: &str) -> Result<String> {
        let (_root, top) = json::parse(text)?;
        let shown =
            Self::find(&top).map(|env| json::show("env", &env, [PREFIX, REPLACED, INHERITED]));
        Ok(shown.unwrap_or_default())
    }

    fn install(&self, text: &str) -> Result<String> {
        let (root, top) = json::parse(text)?;
        let env = top.object_value_or_create("env").context("`env` is not an object")?;
        let own = match json::text(&env, PREFIX) {
            Some(prefix) if is_users_own(&prefix) => Some((REPLACED, prefix)),
            _ => self.inherited.clone().map(|prefix| (INHERITED, prefix)),
        };
        let fields = [(PREFIX, self.script.clone())].into_iter().chain(own);
        json::set(&env, fields.map(|(name, value)| (name, value.into())).collect());
        Ok(root.to_string())
    }

    fn remove(&self, text: &str) -> Result<String> {
        let (root, top) = json::parse(text)?;
        if let Some(env) = Self::find(&top) {
            let mut gone = vec![INHERITED, REPLACED];
            match json::text(&env, REPLACED) {
                Some(own) => json::set(&env, vec![(PREFIX, own.into())]),
                None => gone.push(PREFIX),
            }
            gone.into_iter().filter_map(|name| env.get(name)).for_each(|it| it.remove());
            json::prune(&top, "env");
        }
        Ok(json::finish(&root))
    }
}
