//! The daemon's own log.

use std::{
    fs::File,
    io::{self, Write},
    sync::Arc,
};

use outlast_client::Home;
use outlast_system::{daemon, files::Directory};

const NAME: &str = "daemon.log";
/// Past this size the log becomes `daemon.log.old`.
const MAX_BYTES: u64 = 8 << 20;

/// The log of one state directory, which follows the directory if that is moved. Events are few, so
/// the file is opened for each one. As a result a refused start creates no file, and a deleted log
/// is recreated.
#[derive(Clone)]
pub(super) struct Log {
    directory: Arc<Directory>,
}

impl Log {
    /// Sends tracing to the log.
    pub(super) fn start(home: &Home) -> io::Result<Self> {
        let log = Self { directory: Directory::open(&home.directory)?.into() };
        let traced = log.clone();
        let writer = move || -> Box<dyn Write> {
            match traced.open() {
                Ok(file) => Box::new(file),
                Err(_) => Box::new(io::sink()),
            }
        };
        tracing_subscriber::fmt().with_writer(writer).log_internal_errors(false).init();
        Ok(log)
    }

    /// Redirects stderr to the log. That closes the pipe to the client that started this daemon,
    /// which then knows that it can connect.
    pub(super) fn take_stderr(&self) -> io::Result<()> {
        daemon::redirect_stderr(self.open().ok())
    }

    fn open(&self) -> io::Result<File> {
        let file = self.directory.append_to(NAME)?;
        if file.metadata()?.len() <= MAX_BYTES {
            return Ok(file);
        }
        self.directory.rename(NAME, "daemon.log.old")?;
        self.directory.append_to(NAME)
    }
}
