//! An actor runtime that owns the long-running work of AI coding agents.

pub use outlast_actors::*;
#[cfg(feature = "execute")]
pub use outlast_plugins::execute;
#[cfg(all(unix, feature = "mcp"))]
pub use outlast_plugins::mcp;
#[cfg(unix)]
pub use outlast_plugins::shell::{self, keeper};
pub use outlast_plugins::{jobs, subagent};
pub use outlast_protocol::{
    Answer, Attachment, Caller, Clocks, Ending, InvalidId, Job, JobId, JobState, Leftover, Notice,
    NoticeId, NoticeKind, OsText, Placeholder, Policy, Progress, Question, QuestionKind, Report,
    SessionId, StopCause, Timestamp, ToolResult,
};

/// Making a job's or a model's output safe to show on a terminal.
pub mod text {
    pub use outlast_protocol::text::{clean, one_line};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/plugins.md")]
#[cfg_attr(feature = "mcp", doc = include_str!("../docs/mcp-servers.md"))]
struct Manual;
