//! The `shell` tool, as a model sees it.

use std::{collections::BTreeMap, ffi::OsString, time::Duration};

use outlast_actors::{BoxError, Origin, OsText, Policy, Spec, Tool, ToolInfo, Work, parse_input};
use outlast_system::shell;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;

use super::{Exec, Shell, ground, restart::SavedOptions, wire::StdinMode};
use crate::unset;

const DESCRIPTION: &str = "\
Runs a shell command and returns its output, stdout and stderr together. Long output is cut to its \
end, with the path of a log that you can grep.

Set `background` for servers, watchers and anything slow that your next step does not need. A \
foreground command that runs long moves there by itself. You then get a job id at once, and exactly \
one notice with the exit code and output when it ends. Never poll, sleep or append `&`: go on with \
other work, or end your turn and the notice will wake you.

For a server, add `ready_pattern` or `ready_port` to be told when it is up. stdin is empty, and \
pagers, editors and password prompts fail at once; set `stdin` or `pty` to answer prompts with the \
`jobs` tool. Each call starts a new shell, so `cd` and variables do not carry over.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields, extend("required" = ["command"]))]
struct Input {
    /// The shell script to run.
    #[schemars(with = "String")]
    command: Option<OsText>,
    /// For programs: a program and its arguments, in place of `command`.
    #[schemars(skip)]
    argv: Option<Vec<OsText>>,
    /// A few words on what it does.
    #[serde(default, deserialize_with = "unset::if_empty")]
    description: Option<String>,
    /// Where to run. The default is the project.
    #[serde(default, deserialize_with = "unset::if_empty")]
    #[schemars(with = "Option<String>")]
    workdir: Option<OsText>,
    /// Return at once with a job id.
    #[serde(default, alias = "run_in_background")]
    background: bool,
    /// Stop it after this long, such as "30s" or "10m". No limit by default.
    #[serde(default, deserialize_with = "unset::duration")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// Stop it after this long without output.
    #[serde(default, deserialize_with = "unset::duration")]
    #[schemars(with = "Option<String>")]
    idle_timeout: Option<Duration>,
    /// A name to use in place of its id.
    #[serde(default, deserialize_with = "unset::if_empty")]
    name: Option<String>,
    /// Variables to add.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    env: Option<BTreeMap<String, OsText>>,
    /// Keep stdin open. A notice tells you if it seems to wait for input.
    #[serde(default)]
    stdin: bool,
    /// Run it on a terminal, which takes input.
    #[serde(default)]
    pty: bool,
    /// It is ready when a line matches this regex.
    #[serde(default, deserialize_with = "unset::if_empty")]
    ready_pattern: Option<String>,
    /// It is ready when this local port opens.
    #[serde(default, deserialize_with = "port")]
    ready_port: Option<u16>,
    /// A regex, such as "error|FAILED". Matching lines come as notices while it runs.
    #[serde(default, deserialize_with = "unset::if_empty")]
    watch: Option<String>,
    /// Stop what it leaves running.
    #[serde(default)]
    kill_leftovers: bool,
    /// Output to keep, such as "1MiB".
    #[serde(default, deserialize_with = "unset::size")]
    #[schemars(with = "Option<String>")]
    max_log: Option<u64>,
    /// Wait in this shared queue, as for heavy builds.
    #[serde(default, deserialize_with = "unset::if_empty")]
    queue: Option<String>,
    /// Run only once these jobs have succeeded.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(with = "Option<Vec<String>>")]
    after: Vec<String>,
    /// From TERM to KILL; "3s" by default.
    #[serde(default, deserialize_with = "unset::duration")]
    #[schemars(with = "Option<String>")]
    grace: Option<Duration>,
    /// A remote to run on.
    #[serde(default, deserialize_with = "unset::if_empty")]
    on: Option<String>,
    /// Paths to bring back from it.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(with = "Option<Vec<String>>")]
    fetch: Vec<String>,
}

fn port<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u16>, D::Error> {
    unset::if_empty(input).map_err(|_| D::Error::custom("a port is a number from 1 to 65535"))
}

fn one_or_many<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let mut words: Vec<String> = match Value::deserialize(input)? {
        Value::Null => Vec::new(),
        Value::String(list) if list.starts_with('[') => {
            serde_json::from_str(&list).map_err(D::Error::custom)?
        }
        Value::String(one) => vec![one],
        many => Vec::deserialize(many).map_err(D::Error::custom)?,
    };
    words.retain(|word| !word.is_empty());
    Ok(words)
}

impl Tool for Shell {
    fn info(&self) -> ToolInfo {
        let names = self.remotes.names().join(", ");
        let remotes =
            (!names.is_empty()).then(|| format!("The remotes that `on` can name: {names}."));
        let parts = [Some(DESCRIPTION.into()), shell::remark(&self.program), remotes];
        ToolInfo::of::<Input>("shell", Vec::from_iter(parts.into_iter().flatten()).join("\n\n"))
    }

    fn prepare(&self, input: Value, origin: &Origin) -> Result<Work, BoxError> {
        let (exec, spec) = self.read_call(input, origin)?;
        Ok(self.work(exec, spec, &origin.caller)?)
    }

    fn prepare_at_once(&self, input: &Value, origin: &Origin) -> Option<Work> {
        // Any other caller's directory has to be looked up.
        ground::choose(&origin.caller, &self.keeper).ok().filter(|(keeper, _)| keeper.is_lent())?;
        let (mut exec, spec) = self.read_call(input.clone(), origin).ok()?;
        exec.is_hurried = true;
        self.work(exec, spec, &origin.caller).ok()
    }
}

impl Shell {
    fn read_call(&self, mut input: Value, origin: &Origin) -> Result<(Exec, Spec), BoxError> {
        // Some hosts' own shell tools take a list here, and their models keep the habit.
        if input["command"].is_array() && input["argv"].is_null() {
            input["argv"] = input["command"].take();
        }
        if input["workdir"].is_null()
            && let Some(cwd) = input.as_object_mut().and_then(|fields| fields.remove("cwd"))
        {
            input["workdir"] = cwd;
        }
        if let Some(Value::Object(env)) = input.get_mut("env") {
            env.retain(|_, value| !value.is_null());
        }
        let options = SavedOptions::new(&input, &origin.caller);
        let input: Input = parse_input(input)?;
        let mut exec =
            match (input.command.map(OsString::from), input.argv.filter(|argv| !argv.is_empty())) {
                (Some(script), None) if script.to_string_lossy().trim().is_empty() => {
                    return Err("the command is empty".into());
                }
                (Some(script), None) => {
                    let mut exec = Exec::new(&self.program)
                        .args(shell::arguments(&self.program, script.clone())?);
                    exec.script = Some(script.to_string_lossy().into());
                    exec
                }
                (None, Some(argv)) => Exec::default().args(argv),
                (None, None) => return Err("missing field `command`".into()),
                (Some(_), Some(_)) => return Err("give `command` or `argv`, not both".into()),
            };
        exec.cwd = input.workdir.map(|path| OsString::from(path).into());
        exec.stdin = match (input.pty, input.stdin) {
            (true, _) => StdinMode::Terminal,
            (false, true) => StdinMode::Pipe,
            (false, false) => StdinMode::Empty,
        };
        exec.max_log = input.max_log;
        exec.ready_pattern = input.ready_pattern;
        exec.ready_port = input.ready_port;
        exec.watch = input.watch;
        exec.kill_leftovers = input.kill_leftovers;
        (exec.queue, exec.after, exec.grace) = (input.queue, input.after, input.grace);
        (exec.on, exec.fetch) = (input.on, input.fetch);
        (exec.options, exec.is_successor) = (options, origin.replaces.is_some());
        let exec =
            input.env.into_iter().flatten().fold(exec, |exec, (name, value)| exec.env(name, value));

        let mut policy = Policy::default();
        (policy.timeout, policy.idle_timeout) = (input.timeout, input.idle_timeout);
        let spec = Spec::new("shell").policy(policy);
        let spec = if let Some(title) = input.description { spec.title(title) } else { spec };
        let spec = if let Some(name) = input.name { spec.name(name) } else { spec };
        let spec = if input.background { spec.background() } else { spec };
        Ok((exec, spec))
    }
}
