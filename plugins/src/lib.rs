//! Outlast's built-in plugins. They reach the runtime only through the traits and handles that a
//! host's own would use, and share its text, log and crash-point helpers.
//!
//! This crate is a part of `outlast`, with no stable API of its own.

#[cfg(feature = "execute")]
pub mod execute;
pub mod jobs;
#[cfg(all(unix, feature = "mcp"))]
pub mod mcp;
#[cfg(unix)]
pub mod shell;
pub mod subagent;
