//! Progress notifications.

use outlast::Progress;
use rmcp::model::ProgressNotificationParam;

use super::Request;

/// Reports a job's progress to the client, as numbers that only rise, which MCP requires.
#[derive(Default)]
pub(super) struct ProgressReporter {
    seen: Option<Progress>,
    told: Option<f64>,
}

impl ProgressReporter {
    pub(super) async fn report(&mut self, progress: Option<&Progress>, request: &Request) {
        let fresh = progress.filter(|&progress| self.seen.as_ref() != Some(progress));
        let (Some(progress), Some(token)) = (fresh, request.meta.get_progress_token()) else {
            return;
        };
        self.seen = Some(progress.clone());
        let done = progress.done.unwrap_or_else(|| self.told.map_or(1.0, |told| told + 1.0));
        if self.told.is_some_and(|told| done <= told) {
            return;
        }
        self.told = Some(done);
        let mut told = ProgressNotificationParam::new(token, done);
        (told.total, told.message) = (progress.total, progress.message.clone());
        let _ = request.peer.notify_progress(told).await;
    }
}
