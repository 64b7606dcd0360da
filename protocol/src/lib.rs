//! Outlast's plain data: ids, jobs, notices and the job state machine.
//!
//! Nothing here does I/O, reads a clock, draws a random number or knows an actor. Time and
//! randomness are arguments, so every race is an order of events that a test can write down.
//!
//! - [`lifecycle`] decides how a job moves and ends. The `Job` actor only feeds it and obeys it.
//! - [`session`] decides who is offered a notice. The `Session` actor only feeds it and obeys it.
//! - [`waiting`] decides which of the jobs in queues may run.
//! - [`Notice`] is what a session is told, in an envelope that no output can close or forge.
//! - [`text`] turns raw terminal output into bounded text that is safe to show.
//! - [`wire`] is what the daemon and its clients send each other.
//!
//! This crate is a part of `outlast`, with no stable API of its own.

mod caller;
pub mod depth;
mod ending;
mod id;
#[doc(hidden)]
pub mod internal;
mod job;
pub mod keys;
pub mod lifecycle;
mod marker;
pub mod meaning;
mod notice;
#[cfg(feature = "openapi")]
mod openapi;
mod policy;
#[cfg(test)]
mod properties;
mod question;
mod report;
mod search;
pub mod session;
pub mod text;
mod timestamp;
pub mod units;
pub mod waiting;
pub mod wire;

pub use caller::{Caller, OsText};
pub use ending::{Attachment, Ending, Leftover, Stop, StopCause, ToolResult};
pub use id::{InvalidId, JobId, NoticeId, SessionId};
pub use job::{Job, JobState, Progress};
pub use marker::{Durable, Key, Marker};
pub use notice::{BatchBuilder, Notice, NoticeKind};
pub use policy::{Clocks, Policy};
pub use question::{Answer, Question, QuestionKind};
pub use report::{Placeholder, Report};
pub use search::{Line, LinePage, Search};
pub use timestamp::Timestamp;
pub use waiting::WaitsFor;
