//! Handing a shell job to the `remote` plugin.

use std::ffi::OsString;

use outlast_actors::{Caller, GRACE, Spec, Work};

use super::{Exec, Shell, environment::Environment, wire::StdinMode};
use crate::remote::{Command, Launch, Request};

impl Shell {
    pub(super) fn remote_work(
        &self,
        mut exec: Exec,
        spec: Spec,
        caller: &Caller,
        max_log: u64,
    ) -> Result<Work, String> {
        if !outlast_system::CAN.count_on_sh {
            return Err(format!("`on` (--on) is not supported on {}", outlast_system::NAME));
        }
        if exec.stdin != StdinMode::Empty {
            return Err("a job on a remote takes no input, so `stdin`, `pty` and --pipe are not \
                        supported there. Have the command read a file"
                .into());
        }
        if exec.ready_port.is_some() {
            return Err("`ready_port` is not supported on a remote; use `ready_pattern`".into());
        }
        let command_line = exec.command_line();
        // The job gets none of the caller's variables, only ours that turn off buffering and
        // prompts.
        let nothing = Caller::default().env(Vec::<(OsString, OsString)>::new());
        let ours = Environment::inherited(&nothing, &[], exec.stdin).variables;
        let request = Request {
            remote: exec.on.unwrap_or_default(),
            command: match exec.script {
                Some(_) => Command::Script(exec.argv.pop().unwrap_or_default()),
                None => Command::Program(exec.argv),
            },
            workdir: exec.cwd.clone(),
            env: ours.into_iter().chain(exec.env).collect(),
            fetch: exec.fetch,
            max_log,
            grace: exec.grace.unwrap_or(GRACE),
            ready_pattern: exec.ready_pattern,
            watch: exec.watch,
            kill_leftovers: exec.kill_leftovers,
        };
        let launch = Launch::new(&self.remotes, request, caller)?;
        let copied = launch.copied_directory();
        let here = copied.clone().or(caller.cwd.clone()).or(std::env::current_dir().ok());
        let here = here.unwrap_or_default().to_string_lossy().into_owned();
        let spec = launch.describe(spec.command(command_line, here))?;
        let workdir = copied.or(exec.cwd).unwrap_or("~".into());
        let options = exec.options.map(|options| options.within(workdir.as_os_str()));
        Ok(Work::new(spec, async move |cx| {
            // If saving fails, the job still runs, and a later restart reports that its options are
            // missing.
            let _ = options.map(|options| options.save(&cx.directory(), cx.clocks()));
            launch.run(cx).await
        }))
    }
}
