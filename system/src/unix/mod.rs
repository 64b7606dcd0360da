//! Linux and macOS. What only one of them has is in `linux.rs` or `macos.rs`.

pub mod console;
pub mod daemon;
mod door;
pub mod files;
pub mod group;
pub mod job;
pub mod keeper;
#[cfg(target_os = "linux")]
mod limits;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;
mod nursery;
mod own;
mod passing;
pub mod processes;
pub mod shell;
pub mod signals;
mod start;
pub mod transport;
mod tree;
#[cfg(target_os = "linux")]
mod vfork;
mod wakeups;

use crate::Abilities;

/// The system's name, as users see it.
pub const NAME: &str = native::NAME;
/// The features that this system has.
pub const CAN: Abilities = Abilities {
    lend_keepers: true,
    leave_orphans: true,
    rename_what_is_open: true,
    count_on_sh: true,
};

const PORTABLE_VARIABLE: &str = "OUTLAST_PORTABLE";

/// Whether to do without subreapers, forks, pidfds, `poll` and paths through /proc, as macOS must.
/// Tests have Linux do the same, since that is the only way to run all that code here.
fn is_portable() -> bool {
    cfg!(target_os = "macos")
        || cfg!(feature = "portable-on-linux") && std::env::var_os(PORTABLE_VARIABLE).is_some()
}
