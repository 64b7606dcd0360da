//! The requests for external jobs, whose work runs in the client.

use outlast_protocol::{
    JobId,
    wire::{Delivery, EndRequest, RegisterRequest, Registered, RenewRequest, Renewed},
};

use crate::{Client, Held, Mode, http::Request, random_key};

impl<M: Mode> Client<M> {
    /// Registers the caller's own work as a job, and returns once the work may run. The client
    /// picks the job's token, so that a retry finds the same job.
    pub fn register(&self, body: RegisterRequest) -> M::Output<'_, Registered> {
        M::run(async move {
            let body = RegisterRequest { token: Some(random_key()?), ..body };
            let request = Request::post(&["sessions", self.session().as_str(), "external"]);
            self.fetch(request.json(&body)?).await
        })
    }

    /// Renews a job's lease, and sends its progress and output.
    pub fn renew(&self, job: JobId, body: RenewRequest) -> M::Output<'_, Renewed> {
        let request = Request::post(&["external", &job.to_string(), "renew"]);
        M::run(async move { self.fetch(request.json(&body)?).await })
    }

    /// Ends a job. If the job is in the foreground, the answer claims its notice.
    pub fn end(&self, job: JobId, body: EndRequest) -> M::Output<'_, Held<Renewed, M>> {
        let request = Request::post(&["external", &job.to_string(), "end"]);
        M::run(async move {
            let request = request.query(&Delivery { stream: true })?.json(&body)?;
            self.retrying(|| self.hold(&request)).await
        })
    }
}
