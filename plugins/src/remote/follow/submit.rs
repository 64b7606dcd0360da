//! Submits a staged job to its engine, once it is the job's turn.

use std::time::{Duration, Instant};

use outlast_actors::Ending;

use super::Follower;
use crate::{
    endings::never_ran,
    remote::{
        launch::{Step, Ticket},
        script::Script,
    },
};

impl Follower {
    pub(in crate::remote) async fn submit_and_follow(mut self) -> Ending {
        if let Err(ending) = self.prepare_to_submit().await {
            // Voiding the job removes the values of its variables from the far side.
            let (link, request) = (self.site.link.clone(), format!("void {}", self.cx.id()));
            tokio::spawn(async move { link.ask(Script::new(request)).await.map(drop) });
            return never_ran(*ending);
        }
        let Ticket { address, .. } = &self.ticket;
        let start = Script::new(format!("start_{} {}", self.engine.name(), self.cx.id()));
        let start = self.site.link.ask_slowly(start.arguments(&address.remote.sbatch));
        // If the answer is lost, following finds out whether the job started.
        let answer = self.await_answer(start).await.map(|answer| answer.text());
        let (is_confirmed, refusal) =
            (matches!(answer, Ok(Ok(_))), answer.ok().and_then(Result::err));
        self.refusal = refusal
            .map(|why| Ending::failed(format!("cannot start it on {}: {why}", address.name)));
        self.submitted = Instant::now();
        // If the start was not confirmed, the caller gets its answer after the first look.
        if is_confirmed {
            self.engine.scheduler().inspect(|&scheduler| self.cx.waits_elsewhere(scheduler));
            self.cx.started();
        }
        self.follow().await
    }

    /// Waits for the job's turn, and records that it is being submitted.
    async fn prepare_to_submit(&mut self) -> Result<(), Box<Ending>> {
        if self.cx.is_held() || self.ticket.step == Step::Staged {
            self.record(Step::Staged).await?;
            self.cx.started();
            let turn = async {
                self.cx.released().await;
                while let Err(why) = self.site.look(self.cx.id(), None, 0, Duration::ZERO).await {
                    self.show_out_of_reach(&why);
                }
            };
            tokio::select! { () = turn => {}, _ = self.cx.stop_requested() => {} }
            self.cx.set_out_of_reach(None);
        }
        match self.cx.stop_cause() {
            Some(cause) => Err(Ending::stopped(cause).into()),
            None => self.record(Step::Submitting).await,
        }
    }

    async fn record(&mut self, step: Step) -> Result<(), Box<Ending>> {
        self.ticket.step = step;
        let failed = |cause: String| Ending::failed(format!("cannot store the job: {cause}"));
        let durable = self.ticket.durable().map_err(|it| failed(it.to_string()))?;
        Ok(self.cx.checkpoint(durable).await.map_err(|it| failed(it.to_string()))?)
    }
}
