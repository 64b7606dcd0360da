//! Job queues with a command line: Outlast and its peers, each with a daemon, a home and a socket
//! of its own. None limits how many jobs run at once, and all keep each job's output in a file.

mod outlast;
mod pueue;
mod spooler;

use anyhow::{Result, ensure};

pub(crate) use self::{outlast::Outlast, pueue::Pueue, spooler::Spooler};

pub(crate) trait Queue: Sized + Sync {
    /// Starts a daemon with no history. It is stopped on drop.
    fn fresh() -> Result<Self>;

    /// Starts `sh -c true` in the background, and gives its id.
    fn start(&self) -> Result<String>;

    fn wait(&self, id: &str) -> Result<()>;

    /// Waits for these jobs in the quickest way that the queue has.
    fn wait_all(&self, ids: &[String]) -> Result<()>;

    /// How many jobs the queue's own listing shows as having exited 0.
    fn succeeded(&self) -> Result<usize>;

    fn start_then_wait(&self) -> Result<()> {
        self.wait(&self.start()?)
    }

    fn check_succeeded(&self, jobs: usize) -> Result<()> {
        let (succeeded, name) = (self.succeeded()?, std::any::type_name::<Self>());
        ensure!(succeeded == jobs, "{name} lists {succeeded} of {jobs} jobs as succeeded");
        Ok(())
    }
}
