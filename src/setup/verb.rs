//! `outlast setup`.

use std::path::Path;

use anyhow::{Result, ensure};
use outlast_protocol::text;

use super::{Action, Change, Program, apply_all, cache::Copies, claude, plan};
use crate::cli::{
    Exit, Output,
    heavy::{Host, Setup},
    place, remark,
};

impl Setup {
    pub(crate) fn run(self, directory: &Path, out: Output) -> Result<Exit> {
        ensure!(!self.no_bash || self.host == Host::Claude, "--no-bash is only for `claude`");
        let action = if self.remove { Action::Remove } else { Action::Install };
        let project = self.project.then(place::project_root).transpose()?;
        let running = crate::small_program()?;
        let copies = Copies::needed_for(&running)?;
        let program = Program::new(copies.as_ref().map_or(running, Copies::program), directory)?;
        let copies = copies.filter(|_| action == Action::Install);
        let plan = || plan(&self, action, &program, project.as_deref());
        let mut changes = plan()?;
        // The changes are made before they are printed, so that `| head` cannot interrupt them.
        if !self.dry_run {
            copies.iter().try_for_each(Copies::make)?;
            changes = apply_all(changes, plan)?;
        }
        out.print(&changes, |all| all.iter().map(describe).collect())?;
        if let Some(copies) = copies {
            let (folder, are) =
                (copies.folder.display(), if self.dry_run { "would be" } else { "are" });
            remark(format!(
                "this `outlast` is in a runner's cache, which may be cleared, so both programs \
                 {are} copied to {folder}. Put that on your PATH to use the command"
            ));
        }
        remark(match action {
            Action::Install if changes.is_empty() => "already set up; nothing to change",
            Action::Remove if changes.is_empty() => "not set up; nothing to change",
            _ if self.dry_run => "a dry run; nothing was changed",
            Action::Install => self.next_step(),
            Action::Remove => "removed; restart the agent, which may still look for it",
        });
        if self.host == Host::Claude
            && (self.remove || self.no_bash)
            && claude::is_running(&program)
        {
            remark(
                "an agent is open, so any `outlast-prefix` script is left for it; run this again \
                 once it has quit",
            );
        }
        Ok(Exit::OK)
    }
}

fn describe(change: &Change) -> String {
    let path = change.path.display();
    text::clean(format!("--- {path}\n+++ {path}\n{}", change.diff).as_bytes()).to_string()
}
