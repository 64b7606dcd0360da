//! `outlast-full`: the daemon around [`outlast::Runtime`], and the other [heavy](Heavy) verbs.
//!
//! `outlast` executes this program when it is given one of those verbs. This program has the
//! everyday verbs too, so that `cargo run`, which builds only one program, can run any verb.

mod cli;
mod config;
mod daemon;
mod mcp;
mod remote_check;
mod setup;
mod top;
mod wake;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::CommandFactory as _;
use cli::{
    Exit, Invocation,
    heavy::{Heavy, Remote},
};
use outlast::shell::Keeper;
use outlast_client::Program;

fn main() -> ExitCode {
    outlast::keeper::run_if_requested();
    cli::main(small_program().map_or(Program::Current, Program::At), run).code().into()
}

fn run(verb: Heavy, invocation: &Invocation) -> Result<Exit> {
    let Invocation { directory, out, .. } = invocation;
    match verb {
        Heavy::Serve(serve) => daemon::serve(directory, serve.detach).map(|()| Exit::OK),
        Heavy::Mcp(verb) => block_on(verb.run(&invocation.project_client()?.asynchronous())),
        Heavy::Top(verb) => block_on(verb.run(&invocation.client()?.asynchronous(), *out)),
        Heavy::Setup(verb) => verb.run(directory, *out),
        Heavy::Remote(Remote::Check { name }) => {
            block_on(remote_check::run(directory, &name, *out))
        }
        Heavy::Completions(verb) => {
            // Into memory first, since the generator panics when a write fails.
            let mut script = Vec::new();
            clap_complete::generate(verb.shell, &mut cli::Cli::command(), "outlast", &mut script);
            cli::output::write(&script).map(|()| Exit::OK)
        }
    }
}

fn block_on(verb: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    let threads = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exit = threads.block_on(verb);
    // A write to a stalled stdout must not keep the process alive.
    threads.shutdown_background();
    exit
}

/// The path of the `outlast` program, which is installed beside this one.
fn small_program() -> Result<PathBuf> {
    let path = cli::place::program_beside("outlast")?;
    ensure!(path.is_file(), "{} is missing; install again, or run `cargo build`", path.display());
    Ok(path)
}

/// What the daemon's own keepers run: `outlast` if it is there, and otherwise this program.
fn keeper() -> Result<Keeper> {
    let Ok(path) = small_program() else { return Ok(Keeper::current_exe()?) };
    Ok(Keeper::at(outlast_system::keeper::pinned(path)))
}
