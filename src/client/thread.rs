//! The thread on which a client makes its requests and renews its leases.

use tokio::runtime::{Handle, Runtime};

use super::Error;

/// The client's own thread, which runs none of the user's code.
pub(super) struct Thread {
    pub(super) handle: Handle,
    runtime: Option<Runtime>,
}

impl Thread {
    pub(super) fn start() -> Result<Self, Error> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("outlast-client").enable_all().build();
        let runtime =
            runtime.map_err(|why| Error::other(format!("cannot start a thread: {why}")))?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // A plain drop would wait for the thread, which async code must not do.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
