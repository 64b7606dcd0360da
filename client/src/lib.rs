//! The client of Outlast's daemon. It starts the daemon if need be, and rides out its restarts.
//!
//! ```no_run
//! use outlast_client::{Client, Home, Program};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let home = Home::prepare("/home/me/.local/state/outlast".as_ref())?;
//! let client = Client::new(home, "ses_1".parse()?).autostart(Program::At("outlast".into()));
//! let ending = client.wait(client.resolve(Some("build"))?, None, false)?;
//! println!("{}", ending.value.text());
//! ending.ack()?;
//! # Ok(()) }
//! ```
//!
//! Each request has a connection of its own. Either side can be killed at any moment, so a request
//! is repeated until a daemon answers it, and an answer that tells an ending comes with a [`Claim`]
//! on that ending's notice.
//!
//! A [`Client`] blocks its thread, and needs no async runtime. With the feature `async`,
//! `Client::asynchronous` gives one with the same methods, as futures. [`Mode`] explains how the
//! two share their code.
//!
//! This crate is a part of `outlast`, with no stable API of its own.

mod autostart;
mod call;
mod claim;
mod client;
mod error;
mod events;
mod external;
mod family;
mod first_release;
mod home;
mod http;
mod log;
mod mode;
mod nursery;
mod owner;
mod patience;
mod requests;
mod retry;
mod session;
mod socket;
mod waits;

pub use autostart::Program;
pub use call::{Launch, random_key};
pub use claim::{Claim, Held};
pub use client::Client;
pub use error::{Error, Result};
pub use events::{EventFollower, Update, UpdateFollower};
pub use family::Family;
pub use home::{Home, path_hash};
pub use log::LogFollower;
#[cfg(feature = "async")]
pub use mode::Async;
pub use mode::{Blocking, Closer, Mode};
pub use owner::Owner;
pub use patience::{PATIENCE, SLOWEST_START};
pub use waits::Waits;
