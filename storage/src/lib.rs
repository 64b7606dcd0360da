//! What Outlast keeps on disk: markers, inboxes and history in sled, and each job's log and large
//! result in files.
//!
//! One thread owns the database. [`Store`] sends it closures over a [`Ledger`], in order. The writes
//! that are waiting are committed as one batch with one sync, and only then answered. Reads run
//! between commits, so **nothing can be read before it is on disk**. A commit that fails is undone,
//! and the store heals itself at the next request that finds room.
//!
//! This crate knows no actor and no tool. It is a part of `outlast`, with no stable API of its own.

mod crash;
mod database;
mod directory;
mod error;
mod keys;
mod ledger;
mod log;
mod owner;
mod position;
mod records;
mod reserve;
mod settled;
mod store;
mod table;

pub use crash::CrashPoint;
pub use directory::{Directory, make_private};
pub use error::Error;
pub use ledger::{Finished, Keyed, Ledger, Page, Unreadable};
pub use log::{Chunk, LogReader, LogWriter, SavedScreen};
pub use outlast_protocol::{Durable, Key, Marker};
pub use owner::{Owner, Role};
pub use position::Position;
pub use store::Store;
