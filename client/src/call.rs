//! Requests whose answer carries a job's ending: call, wait and cancel.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use outlast_protocol::{
    Job, JobId, NoticeId, Report,
    wire::{CallRequest, CancelRequest, Cancelled, Delivery, RestartRequest, Settled, WaitRequest},
};

use crate::{
    Blocking, Claim, Client, Error, Held, Mode, Result,
    claim::launched,
    first_release,
    http::{Reply, Request},
    nursery::Start,
    retry::Retry,
};

/// A call whose job exists. Dropping it moves the job to the background.
pub struct Launch<M = Blocking> {
    /// The job, as it was launched.
    pub job: Job,
    client: Client<M>,
    call: Attempts,
    reply: Reply<M>,
}

/// What is needed to repeat a call: its request, and when the first attempt began.
struct Attempts {
    body: CallRequest,
    began: Instant,
    /// Whether the retry key was made up here, and has not been sent yet.
    is_key_new: AtomicBool,
    /// Whether it runs commands, and the daemon is too old to be lent a nursery.
    needs_same_ground: bool,
}

impl<M: Mode> Launch<M> {
    /// Waits until the job ends or moves to the background.
    pub fn settle(self) -> M::Output<'static, Held<Settled, M>> {
        let Self { client, call, reply, job } = self;
        M::run(async move {
            let mut retry = Retry::new();
            match client.answer(reply).await {
                Err(error) => retry.after(error, &client).await?,
                answered => return answered,
            }
            let rejoin = || async {
                // Repeating the call with its key brings the same job back to the foreground. But
                // if the state directory was replaced, the new store does not know the key and
                // would run the job again. So check first that the job is known.
                client.check_is_known(job.id).await?;
                client.answer(client.send_call(&call).await?).await
            };
            client.retrying(rejoin).await
        })
    }
}

impl<M: Mode> Client<M> {
    /// Launches a job. It gets a retry key if it has no key, so that no retry can run it twice.
    pub fn call(&self, mut body: CallRequest) -> M::Output<'_, Launch<M>> {
        M::run(async move {
            let needs_key = body.key.is_none() && body.retry_key.is_none();
            if needs_key {
                body.retry_key = Some(random_key()?);
            }
            body.nursery = self.lends_to_call(&body);
            let mut call = Attempts {
                body,
                began: Instant::now(),
                is_key_new: needs_key.into(),
                needs_same_ground: false,
            };
            let mut launch = self.launch(&call).await;
            if launch.as_ref().is_err_and(first_release::refuses_a_field) {
                call.needs_same_ground = call.body.nursery;
                call.body = first_release::call(call.body);
                launch = self.launch(&call).await;
            }
            launch.map(|(job, reply)| Launch { job, client: self.clone(), call, reply })
        })
    }

    /// Stops a shell job if it runs, and starts it again. Gives the new job.
    pub fn restart(&self, job: JobId, mut body: RestartRequest) -> M::Output<'_, Job> {
        M::run(async move {
            (body.session, body.retry_key) = (Some(self.session().clone()), Some(random_key()?));
            body.nursery = self.lends_to("shell");
            let attempt = || async {
                let request = Request::post(&["jobs", &job.to_string(), "restart"]).json(&body)?;
                let reply = match body.nursery {
                    true => {
                        self.send_lending(self.connect().await?, request, Start::BeforeRequest)
                            .await
                    }
                    false => self.send(&request).await,
                };
                reply?.json().await
            };
            self.retrying(attempt).await
        })
    }

    async fn launch(&self, call: &Attempts) -> Result<(Job, Reply<M>)> {
        let attempt = || async {
            let mut reply = self.send_call(call).await?;
            Ok((launched(&mut reply).await?, reply))
        };
        self.retrying(attempt).await
    }

    async fn check_is_known(&self, job: JobId) -> Result<()> {
        match self.send(&Request::get(&["jobs", &job.to_string()])).await {
            Err(error) if error.code() == Some("unknown_job") => {
                Err(Error::DirectoryGone(self.home().directory.clone()))
            }
            reply => reply.map(drop),
        }
    }

    async fn send_call(&self, call: &Attempts) -> Result<Reply<M>> {
        let (Attempts { body, began, .. }, first_try) =
            (call, call.is_key_new.swap(false, Relaxed));
        let connection = self.connect().await?;
        if call.needs_same_ground {
            first_release::check_same_ground(&connection)?;
        }
        // The daemon counts `detach_within` from when the request arrives, so subtract the time
        // spent on starting the daemon and on earlier attempts. The remainder must not be zero,
        // which means no limit.
        let left =
            |all: Duration| all.saturating_sub(began.elapsed()).max(Duration::from_millis(1));
        let detach_within = body.detach_within.filter(|all| !all.is_zero()).map(left);
        let request = Request::post(&["sessions", self.session().as_str(), "calls"])
            .query(&Delivery { stream: true })?
            .json(&CallRequest { detach_within, first_try, ..body.clone() })?;
        if !body.nursery {
            return request.send(connection, &self.waiter).await;
        }
        let is_local_command =
            body.tool == "shell" && body.input.iter().all(|it| it["on"].is_null());
        let start =
            if first_try && is_local_command { Start::AfterRequest } else { Start::BeforeRequest };
        self.send_lending(connection, request, start).await
    }

    /// Claims the notice of a job's ending, and does not wait for that ending.
    pub fn claim_ending(&self, job: JobId) -> M::Output<'_, Claim<M>> {
        M::run(async move {
            // A wait holds the claim from its start, whether or not its answer is read.
            let request = self.wait_request(job, WaitRequest::default())?;
            let connection = self.retrying(|| self.send(&request)).await?.stream;
            Ok(Claim { notices: vec![NoticeId::ending(job)], client: self.clone(), connection })
        })
    }

    /// Waits for a job's ending. If `until` passes first, this returns the unfinished job. With
    /// `peek`, the job's notice is not claimed.
    pub fn wait(
        &self,
        job: JobId,
        until: Option<Instant>,
        peek: bool,
    ) -> M::Output<'_, Held<Report, M>> {
        M::run(self.retrying(move || async move {
            self.hold(&self.wait_for_ending(job, until, peek)?).await
        }))
    }

    pub(crate) fn wait_for_ending(
        &self,
        job: JobId,
        until: Option<Instant>,
        peek: bool,
    ) -> Result<Request> {
        let timeout = until.map(|end| end - Instant::now());
        self.wait_request(job, WaitRequest { timeout, peek, ..WaitRequest::default() })
    }

    /// Waits until a job is ready or has ended.
    pub fn wait_ready(&self, job: JobId) -> M::Output<'_, Report> {
        M::run(async move {
            let wait = WaitRequest { ready: true, ..WaitRequest::default() };
            let request = self.wait_request(job, wait)?;
            Ok(self.retrying(|| self.hold(&request)).await?.value)
        })
    }

    /// Waits until a job has ended or is in the background. With `peek`, the job's notice is not
    /// claimed.
    pub fn wait_detached(&self, job: JobId, peek: bool) -> M::Output<'_, Held<Report, M>> {
        M::run(async move {
            let wait = WaitRequest { detached: true, peek, ..WaitRequest::default() };
            let request = self.wait_request(job, wait)?;
            self.retrying(|| self.hold(&request)).await
        })
    }

    fn wait_request(&self, job: JobId, wait: WaitRequest) -> Result<Request> {
        let wait = WaitRequest { session: Some(self.session().clone()), stream: true, ..wait };
        Request::post(&["jobs", &job.to_string(), "wait"]).query(&wait)
    }

    /// Stops a job, and returns when it is gone.
    pub fn cancel(&self, job: JobId) -> M::Output<'_, Held<Cancelled, M>> {
        M::run(async move {
            let cancel = CancelRequest { session: Some(self.session().clone()), stream: true };
            let request = Request::post(&["jobs", &job.to_string(), "cancel"]).query(&cancel)?;
            self.retrying(|| self.hold(&request)).await
        })
    }
}

/// A key that no other call has.
pub fn random_key() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::getrandom(&mut bytes)
        .map_err(|why| Error::io("draw a random number", std::io::Error::other(why.to_string())))?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}
