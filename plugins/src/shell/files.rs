//! The files in a shell job's directory, through which a later host finds its keeper.

use std::{
    fs::{self, File},
    io::{self, Write as _},
    path::PathBuf,
};

use outlast_system::{
    Identity, files, processes,
    transport::{self, Listener, Stream},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::wire::Exit;

const LOCK: &str = "lock";
const SOCKET: &str = "control";
const CLIENT_SOCKET: &str = "attach";
const HOLDING_SOCKET: &str = "holding";
const EXIT: &str = "exit.json";
const PROCESS: &str = "process.json";
/// The file that the runtime names as the job's log.
const LOG: &str = "output.log";

/// The job's main process. Pids are reused, so the pid identifies it only together with its start
/// time and the boot.
#[derive(Serialize, Deserialize)]
pub(super) struct MainProcess {
    pub(super) keeper: u32,
    pub(super) pid: i32,
    pub(super) started: Option<u64>,
    pub(super) boot: Option<String>,
    /// The pid namespace that the ids belong to.
    #[serde(default)]
    pub(super) namespace: Option<u64>,
    /// The [identity](JobFiles::identity) of the directory that this was written in.
    #[serde(default)]
    pub(super) directory: Option<Identity>,
}

impl MainProcess {
    pub(super) fn is_of_another_boot(&self) -> bool {
        self.boot.as_ref().zip(processes::boot_id()).is_some_and(|(its, ours)| *its != ours)
    }

    /// A keeper of the first release records no namespace. It always ran in its host's.
    pub(super) fn is_of_this_namespace(&self) -> bool {
        self.namespace.is_none_or(|its| processes::pid_namespace() == Some(its))
    }
}

#[derive(Debug, Clone)]
pub(super) struct JobFiles(pub(super) PathBuf);

impl JobFiles {
    /// Takes the directory's lock. The keeper inherits the lock already held, so there
    /// is no moment at which a keeper is alive and looks dead.
    pub(super) fn create(&self) -> io::Result<File> {
        crash_point!(DirectoryMade);
        // The runtime has tried to make the directory. If it failed, this finds out why.
        files::create_held(&self.lock()).or_else(|_| {
            fs::create_dir_all(&self.0).and_then(|()| files::create_held(&self.lock()))
        })
    }

    /// Whether the keeper lives. An error means that it is not known.
    pub(super) fn keeper_lives(&self) -> io::Result<bool> {
        match files::is_held(&self.lock()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            is_held => is_held,
        }
    }

    pub(super) fn identity(&self) -> Option<Identity> {
        files::identity(&self.0).ok()
    }

    pub(super) fn lock(&self) -> PathBuf {
        self.0.join(LOCK)
    }

    /// Whether a keeper got as far as making a file. It makes the socket and the log before it starts
    /// the job.
    pub(super) fn has_had_keeper(&self) -> bool {
        [SOCKET, LOG, PROCESS].iter().any(|name| self.0.join(name).try_exists().unwrap_or(true))
    }

    /// Returns `true` if the job has not started and now never can.
    ///
    /// A keeper starts nothing until it has made its socket. This puts a plain file at the socket's
    /// path, so only one of the two can succeed. If the directory is gone, it returns `false`,
    /// since that does not prove that the job never ran.
    pub(super) fn forbid_start(&self) -> bool {
        self.is_start_forbidden()
            || (!self.has_had_keeper() && transport::bar(&self.0.join(SOCKET)).is_ok())
    }

    pub(super) fn is_start_forbidden(&self) -> bool {
        transport::is_barred(&self.0.join(SOCKET))
    }

    /// A keeper works in the directory, so its path to the socket is short enough.
    pub(super) fn listen(&self) -> io::Result<Listener> {
        Listener::bind(self.0.join(SOCKET))
    }

    pub(super) fn holding_socket(&self) -> PathBuf {
        self.0.join(HOLDING_SOCKET)
    }

    pub(super) fn listen_while_held(&self) -> io::Result<Listener> {
        Listener::bind(self.holding_socket())
    }

    /// Connects to the keeper, whether its job runs or is held.
    pub(super) fn connect(&self) -> io::Result<Stream> {
        let name = if self.holding_socket().exists() { HOLDING_SOCKET } else { SOCKET };
        transport::connect_in(&self.0, name)
    }

    pub(super) fn listen_for_clients(&self) -> io::Result<Listener> {
        let listener = Listener::bind(self.0.join(CLIENT_SOCKET))?;
        listener.set_nonblocking(true).map(|()| listener)
    }

    pub(super) fn connect_as_client(&self) -> io::Result<Stream> {
        transport::connect_in(&self.0, CLIENT_SOCKET)
    }

    /// Whether the job has a main process, or has printed something.
    pub(super) fn has_started(&self) -> bool {
        self.0.join(PROCESS).exists() || self.0.join(LOG).metadata().is_ok_and(|it| it.len() > 0)
    }

    /// The recorded ending. A damaged record is an error of the kind `InvalidData`.
    pub(super) fn exit(&self) -> io::Result<Option<Exit>> {
        self.read(EXIT)
    }

    pub(super) fn save_exit(&self, exit: &Exit, sync: bool) -> io::Result<()> {
        let draft = self.0.join("exit.new");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(exit)?)?;
        if sync {
            file.sync_data()?;
        }
        fs::rename(draft, self.0.join(EXIT))?;
        if sync { files::sync_directory(&self.0) } else { Ok(()) }
    }

    pub(super) fn main_process(&self) -> Option<MainProcess> {
        self.read(PROCESS).ok().flatten()
    }

    pub(super) fn save_main_process(&self, process: &MainProcess) -> io::Result<()> {
        fs::write(self.0.join(PROCESS), serde_json::to_vec(process)?)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        let path = self.0.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => serde_json::from_slice(&bytes?).map_err(|cause| {
                io::Error::new(
                    io::ErrorKind::InvalidData,
                    format!("{} is damaged ({cause})", path.display()),
                )
            }),
        }
    }
}
