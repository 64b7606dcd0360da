//! `outlast`: the everyday verbs, and the keeper that a shell job runs under.
//!
//! ```text
//! cli ──▶ outlast-client ──HTTP on a Unix socket──▶ the daemon, in outlast-full
//! ```
//!
//! Every verb and every job is a process of this program, so it is kept small: it has no async
//! runtime, TLS or JavaScript. It hands the verbs that need more to `outlast-full`. Its
//! modules do not use the library `outlast`, which would bring in the crates that a release build
//! leaves unoptimised (see `Cargo.toml`).
//!
//! Either side can be killed at any moment. So every request is safe to repeat, and a notice is
//! acknowledged only after its news has been printed.

mod cli;
mod wake;

use std::{
    env,
    io::ErrorKind,
    process::{Command, ExitCode},
};

use anyhow::{Result, bail};
use cli::{Exit, heavy::Heavy};
use outlast_client::Program;
use outlast_plugins::shell::keeper;
use outlast_system::processes;

// Where it can, the program skips the start-up of Rust's runtime, which is a tenth of its own.
outlast_system::before_main!(start_early);

fn start_early() {
    keeper::run_if_requested();
    processes::run_before_main(run_verb);
}

fn main() -> ExitCode {
    // With musl, this is the first moment at which the arguments are known.
    keeper::run_if_requested();
    run_verb().into()
}

fn run_verb() -> u8 {
    processes::share_one_heap();
    cli::main(Program::Current, |verb, _| hand_over(&verb)).code()
}

/// Turns this process into `outlast-full`, with the same arguments. It returns only if that fails.
fn hand_over(verb: &Heavy) -> Result<Exit> {
    let full = cli::place::program_beside("outlast-full")?;
    let detaches = matches!(verb, Heavy::Serve(serve) if serve.detach);
    let mut command = Command::new(&full);
    let error =
        outlast_system::daemon::hand_over(command.args(env::args_os().skip(1)), true, detaches);
    if error.kind() == ErrorKind::NotFound {
        bail!(
            "{} is missing. Outlast is two programs, `outlast` and `outlast-full`, in one \
             directory: copy both, or install again with `cargo install`",
            full.display()
        );
    }
    bail!("cannot run {}: {error}", full.display())
}
