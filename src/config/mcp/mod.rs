//! `[mcp.NAME]`: one MCP server. The table also accepts other agents' names for its keys, so that
//! an entry can be copied from their configs.

mod environment;
mod variables;

use std::{collections::BTreeMap, future::ready, path::Path, time::Duration};

pub(crate) use environment::Environment;
use outlast::{BoxError, Plugin, Policy, Scope, mcp::McpServer};
use outlast_protocol::units;
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use variables::Variables;

/// Programs that pass their arguments to a shell, which expands `~` and `$NAME` itself.
const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "fish", "ssh"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct McpTable {
    #[serde(rename = "type", alias = "transport", alias = "transportType")]
    transport: Option<Transport>,
    enabled: Option<bool>,
    disabled: bool,
    command: Option<Command>,
    args: Vec<Text>,
    #[serde(alias = "environment")]
    env: BTreeMap<String, Text>,
    /// Variables to pass to the server even if `shell.withhold` lists them.
    env_vars: Vec<String>,
    #[serde(alias = "envFile")]
    env_file: Option<String>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    #[serde(alias = "http_headers")]
    headers: BTreeMap<String, Text>,
    /// Headers, each with the name of the variable that holds its value.
    env_http_headers: BTreeMap<String, String>,
    bearer_token_env_var: Option<String>,
    oauth: Option<toml::Value>,
    #[serde(with = "units::duration")]
    start_timeout: Option<Duration>,
    startup_timeout_sec: Option<f64>,
    startup_timeout_ms: Option<u64>,
    #[serde(with = "units::duration")]
    stop_when_idle: Option<Duration>,
    tool_timeout_sec: Option<f64>,
    #[serde(alias = "includeTools", alias = "tools")]
    enabled_tools: Option<Vec<String>>,
    #[serde(alias = "excludeTools", alias = "disabledTools")]
    disabled_tools: Vec<String>,

    // These tell another host when to ask its user, how to show the server, or how long it can wait
    // for a call. They change nothing here.
    #[serde(rename = "autoApprove")]
    auto_approve: Option<toml::Value>,
    #[serde(rename = "alwaysAllow")]
    always_allow: Option<toml::Value>,
    trust: Option<bool>,
    required: Option<bool>,
    name: Option<String>,
    description: Option<String>,
    version: Option<String>,
    gallery: Option<toml::Value>,
    timeout: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Transport {
    #[serde(alias = "local")]
    Stdio,
    #[serde(alias = "remote", alias = "streamable-http", alias = "streamable_http")]
    #[serde(alias = "streamableHttp")]
    Http,
    Sse,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "`command` is a program, or a list of it and its arguments")]
enum Command {
    Line(String),
    Words(Vec<Text>),
}

/// Text, or a number or boolean that stands for its text.
#[derive(Debug, Clone, Serialize)]
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(from)? {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Array(_) | toml::Value::Table(_) => Err(D::Error::custom("expected text")),
            plain => Ok(Self(plain.to_string())),
        }
    }
}

impl McpTable {
    pub(super) fn is_enabled(&self) -> bool {
        !self.disabled && self.enabled != Some(false)
    }

    /// Finds the mistakes that are in the table itself, whatever the environment.
    pub(super) fn check(&self, name: &str) -> Result<(), &'static str> {
        if name.is_empty()
            || !name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it))
        {
            return Err("a name takes only letters, digits, `_` and `-`");
        }
        let seconds = [self.startup_timeout_sec, self.tool_timeout_sec];
        if seconds.into_iter().flatten().any(|it| Duration::try_from_secs_f64(it).is_err()) {
            return Err("a timeout cannot be negative or endless");
        }
        let is_stdio = self.transport.map(|it| it == Transport::Stdio);
        match (&self.command, &self.url) {
            (None, None) if !self.is_enabled() => Ok(()),
            (Some(_), Some(_)) | (None, None) => Err("give either `command` or `url`"),
            (Some(_), None) if !self.headers.is_empty() => Err("`headers` goes with `url`"),
            (Some(_), None) if is_stdio == Some(false) => Err("this `type` goes with `url`"),
            (Some(Command::Words(words)), None) if words.is_empty() => Err("`command` is empty"),
            (None, Some(_)) if !self.args.is_empty() || self.cwd.is_some() => {
                Err("`args` and `cwd` go with `command`")
            }
            (None, Some(_)) if is_stdio == Some(true) => Err("this `type` goes with `command`"),
            (None, Some(url)) if !url.starts_with(['$', '{']) => check_url(url),
            _ => Ok(()),
        }
    }

    /// The entry with its variables filled in from `environment`, or why it cannot run there.
    pub(super) fn resolve(&self, environment: &Environment) -> Result<Resolved, String> {
        const BRIDGE: &str = "run a bridge as its `command`, such as npx -y mcp-remote URL";
        if self.transport == Some(Transport::Sse) {
            return Err(format!(
                "the old SSE transport is not offered. Use the server's streamable HTTP address, \
                 which often ends in /mcp, or {BRIDGE}"
            ));
        }
        if self.oauth.as_ref().is_some_and(|it| it.as_bool() != Some(false)) {
            return Err(format!("OAuth is not offered. Put a token in `headers`, or {BRIDGE}"));
        }
        let mut variables = Variables::new(environment);
        let passed_on =
            self.env_vars.iter().filter_map(|it| Some((it.clone(), variables.get(it)?)));
        let mut env: BTreeMap<_, _> = passed_on.collect();
        for (name, Text(value)) in &self.env {
            env.insert(name.clone(), variables.in_path(&format!("env.{name}"), value)?);
        }
        let path = |field, value: &Option<String>| {
            value.as_ref().map(|value| variables.in_path(field, value)).transpose()
        };
        let (cwd, env_file) = (path("cwd", &self.cwd)?, path("env_file", &self.env_file)?);
        variables.own = env.clone();
        Ok(match &self.url {
            Some(url) => {
                let url = variables.in_url(url)?;
                check_url(&url)?;
                Resolved::Http { url, headers: self.headers(&variables)? }
            }
            None => Resolved::Stdio { argv: self.argv(&variables)?, env, env_file, cwd },
        })
    }

    fn argv(&self, variables: &Variables) -> Result<Vec<String>, String> {
        let mut words = match &self.command {
            Some(Command::Words(words)) => words.iter().map(|it| it.0.clone()).collect(),
            Some(Command::Line(line)) => {
                // The text may be a program's path with spaces in it, or a whole command line,
                // which some agents allow. It is split only if no such file exists and there are no
                // `args`.
                let is_program = Path::new(&variables.in_path("command", line)?).exists();
                let split = shlex::split(line).filter(|words| !is_program && words.len() > 1);
                split.filter(|_| self.args.is_empty()).unwrap_or_else(|| vec![line.clone()])
            }
            None => return Err("give either `command` or `url`".into()),
        };
        words.extend(self.args.iter().map(|it| it.0.clone()));
        let program = variables.in_path("command", &words[0])?;
        let is_shell = SHELLS.iter().any(|shell| Path::new(&program).ends_with(shell));
        let is_option_c = |word: &String| word.starts_with('-') && word.ends_with('c');
        let arguments = words.windows(2).map(|pair| {
            let is_script = is_shell && (program.ends_with("ssh") || is_option_c(&pair[0]));
            if is_script { variables.in_script(&pair[1]) } else { variables.in_argument(&pair[1]) }
        });
        [Ok(program.clone())].into_iter().chain(arguments).collect()
    }

    fn headers(&self, variables: &Variables) -> Result<BTreeMap<String, String>, String> {
        let named = self.env_http_headers.iter();
        let mut headers: BTreeMap<_, _> =
            named.filter_map(|(name, from)| Some((name.clone(), variables.get(from)?))).collect();
        for (name, Text(value)) in &self.headers {
            headers.insert(name.clone(), variables.in_value(&format!("headers.{name}"), value)?);
        }
        if let Some(name) = &self.bearer_token_env_var {
            let value =
                variables.in_value("bearer_token_env_var", &format!("Bearer ${{{name}}}"))?;
            headers.insert("authorization".into(), value);
        }
        Ok(headers)
    }

    /// Builds the server. Its process inherits `inherited`, and none of the daemon's own variables.
    pub(super) fn server(&self, name: &str, entry: Resolved, inherited: &Environment) -> McpServer {
        let server = match entry {
            Resolved::Http { url, headers } => headers
                .into_iter()
                .fold(McpServer::http(name, url), |server, (name, to)| server.header(name, to)),
            Resolved::Stdio { argv, env, env_file, cwd } => {
                let server = McpServer::stdio(name, &argv[0]).args(&argv[1..]);
                let server = server.per_project().env_clear();
                let server = inherited.variables().fold(server, |it, (name, to)| it.env(name, to));
                let server = env_file.into_iter().fold(server, McpServer::env_file);
                let server = env.into_iter().fold(server, |it, (name, to)| it.env(name, to));
                cwd.into_iter().fold(server, McpServer::cwd)
            }
        };
        let start_timeout = (self.start_timeout)
            .or(self.startup_timeout_sec.map(Duration::from_secs_f64))
            .or(self.startup_timeout_ms.map(Duration::from_millis));
        let server = start_timeout.into_iter().fold(server, McpServer::start_timeout);
        let server = self.stop_when_idle.into_iter().fold(server, McpServer::stop_when_idle);
        let mut clocks = Policy::default();
        clocks.timeout = self.tool_timeout_sec.map(Duration::from_secs_f64);
        let only = self.enabled_tools.iter().filter(|names| names.iter().all(|it| it != "*"));
        only.fold(server, McpServer::only_tools).without_tools(&self.disabled_tools).declare(clocks)
    }
}

/// An entry with nothing left to fill in but the project's directory.
#[derive(Serialize)]
pub(super) enum Resolved {
    Stdio {
        argv: Vec<String>,
        env: BTreeMap<String, String>,
        env_file: Option<String>,
        cwd: Option<String>,
    },
    Http {
        url: String,
        headers: BTreeMap<String, String>,
    },
}

/// Takes the place of a server whose entry cannot run. A call of any of its tools fails with the
/// reason.
pub(super) struct Unusable {
    pub(super) name: String,
    pub(super) why: String,
}

impl Plugin for Unusable {
    async fn start(&self, scope: Scope) -> Result<(), BoxError> {
        let why = format!("the MCP server {:?} cannot start: {}", self.name, self.why);
        scope.set_troubles([why.clone()]);
        scope.promise_tools(format!("{}_", self.name), move |_| ready(Err(why.clone().into())));
        Ok(())
    }
}

fn check_url(url: &str) -> Result<(), &'static str> {
    match ["http://", "https://"].iter().any(|scheme| url.starts_with(scheme)) {
        true => Ok(()),
        false => Err("`url` must start with http:// or https://"),
    }
}
