//! The keeper: the process that a shell job runs under.
//!
//! It is one thread around one `poll`, and sleeps while the job is quiet. Being the only one to see
//! the job's exit, a cancel and a deadline, it alone decides which came first.

mod client;
mod display;
mod holding;
mod input;
mod nursery;
mod output;
mod peers;
mod program;
mod running;
mod signals;
mod spawn;
mod tree;

use std::{
    env, io,
    sync::atomic::{AtomicBool, Ordering},
};

pub use program::{Keeper, NoKeeper, lend};

use super::platform;

/// The first argument of the process that keepers are forked from.
const FLAG: &str = "--outlast-keeper";

/// The second argument of one that a client starts for its daemon.
const LENT: &str = "--lent";

/// The third argument of one whose stdout and stderr are the connections of an attached client.
const ATTACHED: &str = "--attached";

static CAN_BE_KEEPER: AtomicBool = AtomicBool::new(false);

/// If this process was started as a keeper, does a keeper's work and exits. Otherwise returns at once.
///
/// Call it first in `main`, because a keeper also runs whatever comes before it. `main` may be
/// async, as under `#[tokio::main]`.
pub fn run_if_requested() {
    if env::args_os().nth(1).is_some_and(|argument| argument == FLAG) {
        let has = |flag| env::args_os().any(|argument| argument == flag);
        let outcome = nursery::serve(has(LENT), has(ATTACHED));
        platform::exit_at_once(
            outcome.map_or_else(|error| error.raw_os_error().unwrap_or(1), |()| 0),
        );
    }
    CAN_BE_KEEPER.store(true, Ordering::Relaxed);
}

/// Has [`run_if_requested`] called before `main`, for a program whose `main` is not yours. Write
/// `outlast::keeper::before_main!();` once in each test binary that runs shell jobs.
///
/// It needs glibc or macOS. With musl, a program has no arguments before `main`.
#[macro_export]
macro_rules! keeper_before_main {
    () => {
        const _: () = {
            #[used]
            #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
            #[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
            static CONSTRUCTOR: extern "C" fn() = {
                extern "C" fn run() {
                    $crate::shell::keeper::run_if_requested();
                }
                run
            };
        };
    };
}

/// Makes this process fit to host other people's jobs. Call it before any thread starts and any
/// file is opened.
///
/// It sheds inherited signal settings, raises the limit on open files, and marks the process so that
/// cancelling a job that happened to start it spares it. With `detach` it also leaves its starter's
/// process tree, its terminal and its directory, and closes every descriptor above stderr. It then
/// returns in a new process.
pub fn become_daemon(detach: bool) -> io::Result<()> {
    platform::set_name(platform::DAEMON_NAME)?;
    platform::reset_signals();
    platform::raise_open_files();
    if detach {
        platform::close_inherited();
        // It fails only for a process that leads its own group, and so is apart already.
        let _ = rustix::process::setsid();
        env::set_current_dir("/")?;
        if let platform::Forked::Parent = platform::fork()? {
            platform::exit_at_once(0);
        }
    }
    Ok(())
}
