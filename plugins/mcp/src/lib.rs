//! The tools of MCP servers, over stdio or streamable HTTP.
//!
//! Each [`McpServer`] is a plugin of its own. Its generation has one instance of the server, or one
//! for each project (`pool`), and keeps those connected and the tool list fresh (`upkeep`). A call
//! borrows a connection, so no server is stopped under a call.

mod client;
mod connection;
mod env_file;
mod fault;
mod health;
mod http;
mod listing;
mod message;
mod names;
mod pool;
mod process;
mod project;
mod result;
mod schema;
mod stdio;
mod task;
mod tool;
mod upkeep;

use std::{ffi::OsString, fmt, path::PathBuf, time::Duration};

use outlast_actors::{BoxError, Plugin, Policy, Scope};
pub use task::McpTasks;

/// An MCP server, as a plugin. Its tools appear as `NAME_TOOL`.
///
/// With an option of the other transport, its generation fails to start.
#[derive(Clone)]
#[must_use]
pub struct McpServer {
    name: String,
    endpoint: Endpoint,
    start_timeout: Duration,
    stop_when_idle: Duration,
    only_tools: Option<Vec<String>>,
    without_tools: Vec<String>,
    declared: Policy,
    /// Set if the server was given an option of the other transport. Its start fails with this
    /// message.
    wrong_option: Option<&'static str>,
}

#[derive(Clone)]
enum Endpoint {
    Stdio(Program),
    Http { url: String, headers: Vec<(String, String)> },
}

#[derive(Clone, Default)]
struct Program {
    command: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    /// A file of variables, and how many of `env` come before them.
    env_file: Option<(OsString, usize)>,
    cwd: Option<PathBuf>,
    is_env_cleared: bool,
    is_per_project: bool,
    /// The directory that the server is offered as its MCP root.
    root: Option<PathBuf>,
}

impl McpServer {
    /// A server that `command` starts, and that talks on its standard streams.
    pub fn stdio(name: impl Into<String>, command: impl Into<OsString>) -> Self {
        let program = Program { command: command.into(), ..Program::default() };
        Self::at(name.into(), Endpoint::Stdio(program))
    }

    /// A server that talks streamable HTTP at `url`.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::at(name.into(), Endpoint::Http { url: url.into(), headers: Vec::new() })
    }

    fn at(name: String, endpoint: Endpoint) -> Self {
        let (start_timeout, stop_when_idle) = (Duration::from_mins(1), Duration::from_mins(30));
        Self {
            name,
            endpoint,
            start_timeout,
            stop_when_idle,
            only_tools: None,
            without_tools: Vec::new(),
            declared: Policy::default(),
            wrong_option: None,
        }
    }

    /// Sets how long it may take to start and list its tools. The default is a minute, and zero
    /// means no limit.
    pub fn start_timeout(self, limit: Duration) -> Self {
        Self { start_timeout: or_never(limit), ..self }
    }

    /// Offers only the tools that have these names at the server.
    pub fn only_tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only_tools: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Offers none of the tools that have these names at the server.
    pub fn without_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.without_tools.extend(names.into_iter().map(Into::into));
        self
    }

    /// Declares the clocks of the server's tools. A tool's own config overrides them.
    pub fn declare(self, declared: Policy) -> Self {
        Self { declared, ..self }
    }

    /// Adds the variables of a `.env` file, which is read at each start of a stdio server. A
    /// relative path starts from the server's directory. Variables that are added later override
    /// the file's.
    pub fn env_file(self, path: impl Into<PathBuf>) -> Self {
        self.with_program(|it| it.env_file = Some((path.into().into(), it.env.len())))
    }

    /// Adds arguments to a stdio server's command.
    pub fn args(self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.with_program(|program| program.args.extend(args.into_iter().map(Into::into)))
    }

    /// Adds a variable to the environment that a stdio server inherits.
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.with_program(|program| program.env.push((name.into(), value.into())))
    }

    /// Starts a stdio server with no inherited variables. It has only those of [`env`](Self::env),
    /// whether they are added before or after this call, and its command is looked up on their
    /// `PATH`.
    pub fn env_clear(self) -> Self {
        self.with_program(|program| program.is_env_cleared = true)
    }

    /// Runs one instance of a stdio server for each project that calls it. A project is the git root
    /// of the [caller](outlast_actors::Caller)'s directory, or else that directory.
    ///
    /// An instance starts in its project, and a relative [`cwd`](Self::cwd) starts from there.
    /// `${projectDir}` stands for the project in the command, the arguments, the variables' values and
    /// `cwd`. A server with an absolute `cwd` and no `${projectDir}` still has only one instance.
    pub fn per_project(self) -> Self {
        self.with_program(|program| program.is_per_project = true)
    }

    /// Sets how long a [project's](Self::per_project) instance stays after its last call. The default
    /// is half an hour, and zero means for ever.
    pub fn stop_when_idle(self, limit: Duration) -> Self {
        Self { stop_when_idle: or_never(limit), ..self }
    }

    /// Sets a stdio server's working directory.
    pub fn cwd(self, path: impl Into<PathBuf>) -> Self {
        self.with_program(|program| program.cwd = Some(path.into()))
    }

    /// Adds a header to every request to an HTTP server. It is never stored.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        match &mut self.endpoint {
            Endpoint::Http { headers, .. } => headers.push((name.into(), value.into())),
            Endpoint::Stdio(_) => self.wrong_option = Some("`header` is only for an HTTP server"),
        }
        self
    }

    fn offers(&self, tool: &str) -> bool {
        let is_among = |names: &Vec<String>| names.iter().any(|name| name == tool);
        self.only_tools.as_ref().is_none_or(is_among) && !is_among(&self.without_tools)
    }

    fn with_program(mut self, change: impl FnOnce(&mut Program)) -> Self {
        match &mut self.endpoint {
            Endpoint::Stdio(program) => change(program),
            Endpoint::Http { .. } => {
                self.wrong_option = Some("`args`, `env` and `cwd` are only for a stdio server");
            }
        }
        self
    }

    /// An HTTP server's URL, without the parts that can hold secrets: the user and the query.
    fn address(&self) -> Option<String> {
        let Endpoint::Http { url, .. } = &self.endpoint else { return None };
        let (scheme, rest) = url.split(['?', '#']).next()?.split_once("://")?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        Some(format!("{scheme}://{}/{path}", authority.rsplit('@').next()?))
    }
}

fn or_never(limit: Duration) -> Duration {
    if limit.is_zero() { Duration::MAX } else { limit }
}

/// Shows only the name, because everything else can hold secrets.
impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Plugin for McpServer {
    async fn start(&self, scope: Scope) -> Result<(), BoxError> {
        if let Some(wrong_option) = self.wrong_option {
            return Err(connection::failure(self, wrong_option));
        }
        upkeep::start(self.clone(), &scope);
        Ok(())
    }
}
