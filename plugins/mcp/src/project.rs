//! A stdio server's command, as it is run for one project.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use outlast_actors::Caller;
use outlast_system::files;

use super::{Endpoint, McpServer, Program};

const PLACEHOLDER: &[u8] = b"${projectDir}";

/// The caller's project. `/` does not count, because a program that was started with no directory
/// of its own runs there.
pub(super) fn of(caller: &Caller) -> Option<PathBuf> {
    let cwd = caller.cwd.as_ref().filter(|cwd| cwd.is_absolute())?;
    let cwd = files::canonical(cwd).unwrap_or_else(|_| cwd.clone());
    [outlast_plugins::project::root_of(&cwd), &cwd]
        .into_iter()
        .find(|it| it.parent().is_some())
        .map(Into::into)
}

impl McpServer {
    /// Whether each project needs an instance of its own.
    pub(super) fn depends_on_project(&self) -> bool {
        let Endpoint::Stdio(program) = &self.endpoint else { return false };
        let Some(cwd) = program.cwd.as_ref().filter(|cwd| cwd.is_absolute()) else {
            return program.is_per_project;
        };
        let file = program.env_file.iter().map(|(path, _)| path);
        let values = program.env.iter().map(|(_, value)| value).chain(file);
        let texts = program.args.iter().chain(values).chain([&program.command]);
        let mut texts = texts.map(OsString::as_os_str).chain([cwd.as_os_str()]);
        program.is_per_project && texts.any(|text| find(text.as_encoded_bytes()).is_some())
    }

    pub(super) fn in_project(&self, project: &Path) -> Self {
        self.clone().with_program(|program| program.move_to(project))
    }
}

impl Program {
    fn move_to(&mut self, project: &Path) {
        let file = self.env_file.iter_mut().map(|(path, _)| path);
        let values = self.env.iter_mut().map(|(_, value)| value).chain(file);
        for text in self.args.iter_mut().chain(values).chain([&mut self.command]) {
            *text = fill(text, project);
        }
        let cwd = match &self.cwd {
            Some(cwd) => project.join(fill(cwd.as_os_str(), project)),
            None => project.into(),
        };
        // A server that is offered roots uses them in place of the directories at the end of its
        // command. So if the command names other directories, no root is offered: the server would
        // lose those, and gain access to the whole project.
        let named = self.args.iter().rev().filter(|arg| !arg.is_empty());
        let mut named =
            named.map_while(|arg| files::canonical(cwd.join(arg)).ok().filter(|it| it.is_dir()));
        self.root = named.all(|directory| directory == project).then(|| project.into());
        self.env.push(("PWD".into(), cwd.clone().into()));
        self.cwd = Some(cwd);
    }
}

fn find(text: &[u8]) -> Option<usize> {
    text.windows(PLACEHOLDER.len()).position(|part| part == PLACEHOLDER)
}

fn fill(text: &OsStr, project: &Path) -> OsString {
    let (mut filled, mut rest) = (Vec::new(), text.as_encoded_bytes());
    while let Some(at) = find(rest) {
        filled.extend([&rest[..at], project.as_os_str().as_encoded_bytes()].concat());
        rest = &rest[at + PLACEHOLDER.len()..];
    }
    filled.extend(rest);
    files::os_string(filled)
}
