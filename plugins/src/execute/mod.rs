//! The `execute` tool: JavaScript that calls other tools.
//!
//! A script runs on a thread of its own, which sends its nested calls to the job's future and gets
//! their outcomes back. Nothing else crosses, so the engine has no way out but through tools.

mod engine;
mod globals;
mod nested;
mod run;
mod values;

use std::time::Duration;

use outlast_actors::{
    BoxError, Origin, Plugin, Policy, Scope, Spec, Tool, ToolInfo, Work, parse_input, units,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

const NAME: &str = "execute";
const DESCRIPTION: &str = "\
Runs JavaScript that calls your other tools. Use it to chain calls, run many at once, or filter a \
large result: you are shown only what the script logs and returns. For one call, use that tool.

The code is the body of an async function, and `return` gives a JSON value.
- `await tools.NAME(input)`, or `tools[\"a-b\"](input)`, takes the tool's usual input and gives its \
structured value, or else its text. Its images and files are added to your result.
- A call that fails, such as a command with a non-zero exit, throws an Error with `output` and \
`exitCode`. Catch it to go on.
- `Promise.all` and `Promise.allSettled` run calls at once. Await every call: those still running \
when the script ends are stopped.
- `console.log` lines and finished calls are kept even if the script fails or times out.
- There is no import, require, fetch, process or setTimeout, and nothing is kept between scripts.
- A nested call cannot go to the background. Set `background` on the whole script instead.";

/// The plugin of the `execute` tool, with the limits of each script.
#[derive(Debug, Clone)]
#[must_use]
pub struct Execute {
    max_memory: usize,
    max_stack: usize,
    max_calls: usize,
    max_result: usize,
}

impl Default for Execute {
    fn default() -> Self {
        Self { max_memory: 64 << 20, max_stack: 1 << 20, max_calls: 1000, max_result: 1 << 20 }
    }
}

impl Execute {
    /// Limits a script's heap. The default is 64 MiB, and the least 1 MiB.
    pub fn max_memory(self, bytes: usize) -> Self {
        Self { max_memory: bytes.max(1 << 20), ..self }
    }

    /// Limits a script's stack, to between 128 KiB and 8 MiB. The default is 1 MiB.
    pub fn max_stack(self, bytes: usize) -> Self {
        Self { max_stack: bytes.clamp(128 << 10, 8 << 20), ..self }
    }

    /// Limits how many nested calls a script makes in all. The default is 1,000.
    pub fn max_calls(self, calls: usize) -> Self {
        Self { max_calls: calls, ..self }
    }

    /// Limits the JSON of the returned value, and of each call's input. The default is 1 MiB.
    pub fn max_result(self, bytes: usize) -> Self {
        Self { max_result: bytes, ..self }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// The body of an async JavaScript function.
    code: String,
    /// Return at once. The result then comes as a notice.
    #[serde(default, alias = "run_in_background")]
    background: bool,
    /// Stop the script and its calls after this long, such as "30s". "0" means never.
    #[serde(default, deserialize_with = "crate::unset::duration")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
}

impl Plugin for Execute {
    async fn start(&self, scope: Scope) -> Result<(), BoxError> {
        Ok(scope.add_tool(self.clone())?)
    }
}

impl Tool for Execute {
    fn info(&self) -> ToolInfo {
        ToolInfo::of::<Input>(NAME, DESCRIPTION)
    }

    fn prepare(&self, input: Value, _: &Origin) -> Result<Work, BoxError> {
        let Input { code, background, timeout } = parse_input(input)?;
        if code.trim().is_empty() {
            return Err("`code` is empty".into());
        }
        let mut policy = Policy::default();
        policy.timeout = timeout;
        // Graceful, so that a stop is confirmed only once the script's thread is done.
        let spec = Spec::new(NAME).title(&code).policy(policy).graceful();
        let (spec, limits) = (if background { spec.background() } else { spec }, self.clone());
        Ok(Work::new(spec, move |cx| run::run(code, limits, cx)))
    }
}

fn size(bytes: usize) -> String {
    units::format_size(bytes as u64)
}
