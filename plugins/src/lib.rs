//! Outlast's built-in plugins. They are written against the public API alone, which is all that
//! `outlast-actors` exports.
//!
//! This crate is a part of `outlast`, with no stable API of its own.

/// A moment at which the project's own tests can have the process killed. In any other build it is nothing.
macro_rules! crash_point {
    ($name:ident) => {{
        #[cfg(feature = "crash-points")]
        outlast_storage::CrashPoint::$name.reach();
    }};
}

#[doc(hidden)]
pub use outlast_system::before_main;

mod endings;
#[cfg(feature = "execute")]
pub mod execute;
pub mod external;
pub mod jobs;
pub mod project;
pub mod remote;
pub mod shell;
pub mod subagent;
mod unset;
mod watcher;
