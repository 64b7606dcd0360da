//! A client of the daemon through the Rust SDK, which starts no process for a verb.

use anyhow::{Context as _, Result, ensure};
use futures::StreamExt as _;
use outlast::{Call, Caller, Client, JobId, JobState, client::Session};
use serde_json::json;

use crate::{host, process, queues::Outlast};

pub(crate) struct Sdk {
    session: Session,
    caller: Caller,
}

impl Sdk {
    /// A new client, with a thread and a session of its own.
    pub(crate) fn connect(outlast: &Outlast, session: &str) -> Result<Self> {
        let home = outlast.directory();
        let client =
            host::block_on(async { Ok(Client::builder(home).autostart(false).connect().await?) })?;
        let caller = Caller::default().cwd(home).env(process::private_variables(home));
        Ok(Self { session: client.session(session)?, caller })
    }

    /// Starts each job once the ending of the one before is acknowledged.
    pub(crate) fn singly(&self, jobs: usize) -> Result<()> {
        host::block_on(async {
            for _ in 0..jobs {
                let (_, receipt) = self.session.wait(self.start().await?).await?;
                receipt.ack().await?;
            }
            Ok(())
        })
    }

    /// Starts all the jobs, and then acknowledges their notices.
    pub(crate) fn together(&self, jobs: usize) -> Result<()> {
        host::block_on(async {
            for _ in 0..jobs {
                self.start().await?;
            }
            let (mut notices, mut acknowledged) = (self.session.notices(), 0);
            while acknowledged < jobs {
                let batch = notices.next().await.context("the notices ended")??;
                let succeeded = batch.iter().all(|notice| notice.state == JobState::Succeeded);
                ensure!(succeeded, "a job did not succeed: {}", batch.text());
                acknowledged += batch.len();
                batch.ack().await?;
            }
            Ok(())
        })
    }

    async fn start(&self) -> Result<JobId> {
        let call = Call::new("shell", json!({"argv": ["sh", "-c", "true"]}));
        Ok(self.session.start(call.caller(self.caller.clone())).await?)
    }
}
