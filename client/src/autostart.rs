//! Starting the daemon once, however many clients want it.

use std::{ffi::OsString, fs::TryLockError, io, path::PathBuf, time::Duration};

use outlast_system::{daemon, files, keeper, transport::Stream};

use crate::{Error, Home, Mode, Result, patience::Waiter, socket::Due};

/// The program to start as the daemon. It is given the arguments of `outlast serve`.
#[derive(Debug, Clone)]
pub enum Program {
    /// This file, or a bare name to look up in `PATH`.
    At(PathBuf),
    /// The running program, even if an upgrade has replaced its file.
    Current,
}

impl Program {
    /// Whether the environment lets a client start a daemon.
    pub fn may_autostart() -> bool {
        std::env::var_os("OUTLAST_NO_AUTOSTART").is_none_or(|it| it.is_empty() || it == "0")
    }

    pub(crate) fn path(&self) -> io::Result<PathBuf> {
        if let Self::At(path) = self {
            return Ok(path.clone());
        }
        let path = std::env::current_exe()?;
        if path.exists() { Ok(path) } else { keeper::own_program() }
    }
}

/// Connects to a daemon that this client, or one that raced it, has started.
pub(crate) async fn start<M: Mode>(
    program: &Program,
    home: &Home,
    waiter: &Waiter<M>,
) -> Result<Stream> {
    // The state directory may have been deleted since this client was made.
    Home::prepare(&home.directory)?;
    let cannot_lock = |error| Error::io(format!("lock {}", home.directory.display()), error);
    let lock = home.start_lock().map_err(cannot_lock)?;
    loop {
        let turn = files::try_lock(&lock);
        if let Some(stream) = waiter.connect(&home.socket).await? {
            return Ok(stream);
        }
        match turn {
            Ok(()) => break,
            Err(TryLockError::WouldBlock) => waiter.sleep(Duration::from_millis(5)).await?,
            Err(TryLockError::Error(error)) => return Err(cannot_lock(error)),
        }
    }
    let mut arguments = ["serve", "--detach", "--dir"].map(OsString::from).to_vec();
    arguments.push(home.directory.clone().into());
    let unset = ["OUTLAST_SESSION", "OUTLAST_CONVERSATION", "OUTLAST_JOB"];
    let stderr = program.path().and_then(|path| daemon::start(&path, &arguments, &unset, &lock));
    let stderr = stderr.map_err(|why| match program {
        Program::At(path) => Error::io(format!("start the daemon with {}", path.display()), why),
        Program::Current => Error::io("start the daemon", why),
    })?;
    // The daemon closes its stderr when it is ready, or by exiting.
    let mut complaint = Vec::new();
    while waiter.read(&stderr, &mut complaint, Due::AnyTime).await? > 0 {}
    // Try to connect even if the daemon printed an error: it may have exited because another daemon
    // took the directory first.
    match (waiter.connect(&home.socket).await?, String::from_utf8_lossy(&complaint).trim()) {
        (Some(stream), _) => Ok(stream),
        (None, "") => {
            Err(Error::lost(format!("it died as it started; see {}", home.log().display())))
        }
        (None, why) => Err(Error::CannotStart(why.trim_start_matches("outlast: ").into())),
    }
}
