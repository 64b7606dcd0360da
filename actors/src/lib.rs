//! Outlast's actors, and the handles that talk to them.
//!
//! ```text
//! host or plugin ──Start/Detach/Cancel──▶ JobSupervisor ──owns──▶ Job, one for each job
//!                                                                  │ Completed
//! host ◀──notices / acknowledgements──▶ Session, one for each active session
//! host ──Activate──▶ PluginHost ──▶ tool registry
//! ```
//!
//! All actors share one thread, which runs no tool code and waits for no disk. A job belongs to the
//! supervisor, never to the plugin that launched it, so nothing that happens to a plugin touches it.
//!
//! What is ordered:
//!
//! - A launch commits its marker, then starts the work, then answers.
//! - A stop is recorded, then signalled.
//! - An ending is committed with its notice, then shown. Its Job actor stays until that is done.
//!
//! This crate knows no particular tool. Its exports are the public API of `outlast`, apart from the
//! plugins and the client. The plugins reach the runtime only through these exports, so they can do
//! nothing that an outside author cannot.

mod actor;
mod builder;
mod call;
mod client_requests;
mod debug;
mod error;
mod extend;
mod handle;
mod life;
mod link;
pub mod messages;
mod prune;
mod search;
mod threads;

pub use actor::{RecoveredJob, RecoveryReport};
pub use builder::Builder;
pub use call::Call;
pub use error::{BoxError, Error};
pub use extend::{
    Context, FnTool, Generation, Input, Origin, Permission, PermissionRequest, Plugin, Recoverer,
    Recovery, Scope, Spec, Tool, ToolDemand, Work, parse_input,
};
pub use handle::{
    Batch, JobHandle, JobPage, JobQuery, Notices, Outcome, Outlook, Policies, Receipt, Runtime,
    Session, Shutdown,
};
#[doc(inline)]
pub use outlast_protocol::{
    Answer, Attachment, Caller, Clocks, Durable, Ending, InvalidId, Job, JobId, JobState, Leftover,
    Line, LinePage, Notice, NoticeId, NoticeKind, OsText, Placeholder, Policy, Progress, Question,
    QuestionKind, Report, Search, SessionId, StopCause, Timestamp, ToolResult, WaitsFor,
    lifecycle::{GRACE, RecoveryAction},
    session::Wanted,
    wire::{Activation, Event, PruneReport, ToolInfo, Trouble, TroubleState},
};
#[doc(inline)]
pub use outlast_storage::{Chunk, LogWriter, SavedScreen};
pub use prune::Retention;

/// Making a job's or a model's output safe to show on a terminal.
pub mod text {
    #[doc(inline)]
    pub use outlast_protocol::text::{
        clean, describe_panic, message, one_line, plain, repair_json, with_causes,
    };
}

/// Durations and sizes as the built-in tools read and show them.
pub mod units {
    #[doc(inline)]
    pub use outlast_protocol::units::{
        InvalidUnit, duration, format_duration, format_size, parse_duration, parse_size, size,
    };
}
