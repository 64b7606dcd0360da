//! Outlast's main promises, as a user of the command line sees them on any system.

mod agents;
mod crashes;
mod harness;
mod jobs;
mod sdks;
mod state;
mod stopping;
mod streams;
