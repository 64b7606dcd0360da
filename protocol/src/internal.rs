//! The methods of public types that are for Outlast's own crates.
//!
//! They are trait methods, so they can be called only where this module is imported. The `outlast`
//! crate does not export it, and the plugins do not depend on this crate.

pub use crate::{
    ending::ToolResultInternals,
    id::{JobIdInternals, NoticeIdInternals, SessionIdInternals},
    job::JobInternals,
    notice::NoticeInternals,
    policy::{ClocksInternals, PolicyInternals},
    question::QuestionInternals,
    report::ReportInternals,
    wire::admin::TroubleInternals,
};
