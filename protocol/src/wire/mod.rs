//! What the daemon and its clients send each other, beyond jobs and notices themselves.
//!
//! A daemon refuses any field that it does not know, and an old daemon may still be running after
//! an upgrade. So a request leaves out the fields that are unset. A new client then works with an
//! old daemon until it uses a new option.

pub(crate) mod admin;
mod call;
pub mod event;
mod external;
mod job;
mod reply;
mod session;
mod tool;

pub use admin::{
    Activation, PruneReport, PruneRequest, ReloadRequest, Status, StopRequest, Stopped,
    ToolsRequest, Trouble, TroubleState,
};
pub use call::{CallRequest, Delivery, RestartRequest, Settled};
pub use event::Event;
pub use external::{
    Answered, Ask, EndRequest, EndState, ProgressReport, RegisterRequest, Registered, RenewRequest,
    Renewed, Rules, RulesRequest,
};
pub use job::{
    Acting, AnswerRequest, CLAUDE_BASH, CancelRequest, Cancelled, InputRequest, ListRequest,
    LogRequest, NEXT_PAGE, WaitRequest, claude_task, gap_mark,
};
pub use reply::{ANSWER_START, Done, Failure, Frame, Refusal, WithText, is_unknown_frame};
pub use session::{
    Acks, LinkRequest, NoticesRequest, Outlook, OutlookRequest, OutlookState, SessionsRequest,
};
pub use tool::ToolInfo;

/// The largest body of a request. It has room for the longest command line and environment that a
/// kernel takes, as JSON.
pub const MAX_BODY: usize = 16 << 20;
/// The error message for a body that is over [`MAX_BODY`].
pub const TOO_LARGE: &str = "the request is over the limit of 16MiB";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::QuestionKind;

    #[test]
    fn a_request_leaves_out_what_is_unset() {
        assert_eq!(json!(CallRequest::default()), json!({"tool": ""}));
        assert_eq!(json!(InputRequest::default()), json!({"text": ""}));
        for query in [
            json!(Delivery::default()),
            json!(Acting::default()),
            json!(WaitRequest::default()),
            json!(CancelRequest::default()),
            json!(ListRequest::default()),
            json!(LogRequest::default()),
            json!(NoticesRequest::default()),
            json!(OutlookRequest::default()),
            json!(StopRequest::default()),
            json!(PruneRequest::default()),
        ] {
            assert_eq!(query, json!({}));
        }
    }

    #[test]
    fn what_a_later_daemon_adds_is_told_from_damage() {
        assert!(is_unknown_frame(br#"{"progress": {"done": 1}}"#));
        assert!(!is_unknown_frame(br#"{"answer": "damaged"}"#) && !is_unknown_frame(b"{"));
        let kind: QuestionKind = serde_json::from_str(r#""later""#).unwrap();
        assert_eq!(kind, QuestionKind::Other);
    }
}
