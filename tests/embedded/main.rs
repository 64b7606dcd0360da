//! The embedding API, as a host uses it: real threads, processes and files.

mod actors;
mod agent;
mod agent_model;
mod background;
mod calls;
mod claims;
mod crashes;
mod damage;
mod delivery;
mod examples;
#[cfg(feature = "execute")]
mod execute;
mod formats;
mod generations;
mod habits;
mod harness;
mod jobs_tool;
mod lifetime;
mod limits;
mod mcp;
mod mcp_faults;
mod mcp_life;
mod mcp_server;
mod processes;
mod recovery;
mod retention;
mod shell;
mod silent_keepers;
mod subagents;
