//! An actor runtime that owns the long-running work of AI coding agents.
//!
//! Every call is a [`Job`]. It can move to the background, outlast the plugin that launched it and
//! the process that hosted it, and still end in exactly one truthful [`Notice`] to its [`Session`].
//!
//! ```
//! use futures::StreamExt;
//! use outlast::{JobState, Runtime, Spec, Work};
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! # let directory = tempfile::tempdir()?;
//! let runtime = Runtime::builder(directory.path()).open().await?;
//! let session = runtime.session("ses_1")?;
//! session.start(Work::new(Spec::new("index"), async |_| Ok("indexed"))).await?;
//!
//! let batch = session.notices().next().await.expect("the runtime is open");
//! assert_eq!(batch[0].state, JobState::Succeeded);
//! batch.ack().await?;
//! # Ok(()) }
//! ```
//!
//! | to | start at |
//! |---|---|
//! | open a state directory and recover it | [`Runtime::builder`] |
//! | launch jobs and read their notices | [`Session`], [`Call`], [`JobHandle`] |
//! | queue jobs, or run one after another | [`Spec::queue`], [`Spec::after`], [`Policies::queue`] |
//! | search a job's output | [`JobHandle::search`], [`Search`] |
//! | offer tools | [`Plugin`], [`FnTool`], [`Runtime::activate`] |
//! | run commands that outlast the host | [`shell`] |
//! | run them on other machines | [`remote`] |
//! | make other work outlast the host | [`Durable`], [`Recoverer`] |
//! | share a directory between processes | `Client` and `serve`, each behind the feature of its name |
//! | work by actor messages | [`messages`] |
//!
//! What these pages show keeps working in later releases. The `outlast-*` crates are internal.

#[cfg(feature = "client")]
pub mod client;

#[cfg(feature = "client")]
pub use client::Client;
#[doc(inline)]
pub use outlast_actors::*;
#[cfg(feature = "mcp")]
#[doc(inline)]
pub use outlast_mcp as mcp;
#[cfg(feature = "execute")]
#[doc(inline)]
pub use outlast_plugins::execute;
#[doc(inline)]
pub use outlast_plugins::remote;
#[doc(inline)]
pub use outlast_plugins::{jobs, subagent};
#[cfg(feature = "serve")]
#[doc(inline)]
pub use outlast_server::serve;

/// Shell jobs. Each runs under its own [keeper], so it goes on, and obeys its limits, while no host
/// is alive. The next host re-attaches and reports the real exit code.
pub mod shell {
    #[doc(inline)]
    pub use outlast_plugins::shell::{Exec, Keeper, NoKeeper, Shell, restart};
}

/// The small detached process that a shell job runs under.
pub mod keeper {
    #[doc(inline)]
    pub use outlast_plugins::{keeper_before_main as before_main, shell::keeper::run_if_requested};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/plugins.md")]
#[doc = include_str!("../docs/remote.md")]
#[cfg_attr(all(feature = "client", feature = "serve"), doc = include_str!("../docs/sharing.md"))]
#[cfg_attr(feature = "mcp", doc = include_str!("../docs/mcp-servers.md"))]
struct Manual;
