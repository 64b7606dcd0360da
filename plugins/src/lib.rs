//! Outlast's built-in plugins. They use only the public API, as a host's own would.
//!
//! Use them through the `outlast` crate.

#[cfg(feature = "execute")]
pub mod execute;
pub mod jobs;
#[cfg(all(unix, feature = "mcp"))]
pub mod mcp;
#[cfg(unix)]
pub mod shell;
pub mod subagent;
