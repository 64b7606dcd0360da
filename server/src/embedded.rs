//! Serving for a host that embeds the runtime.

use std::{fs::File, io, path::Path, thread};

use outlast_actors::{Builder, Error, Runtime, text::with_causes};
use outlast_client::Home;
use outlast_plugins::external::External;
use outlast_protocol::wire::Rules;
use tokio::sync::{oneshot, watch};

use crate::{Listening, Server};

/// Opens the runtime as [`Builder::open`] does, and serves its directory's socket until it stops.
///
/// The command line, the SDKs and other processes' clients then reach this runtime as they would a
/// daemon: they see its jobs, call its tools and register work of their own. They cannot stop it or
/// reload it. Whoever can open the socket, which only this user can, has the authority of the host.
///
/// The server has a thread of its own, so it answers while the host's executor is busy.
pub async fn serve(builder: Builder) -> Result<Runtime, Error> {
    let (opened, opening) = oneshot::channel();
    let life = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(executor) => {
            executor.block_on(run(builder, opened));
            executor.shutdown_background();
        }
        Err(why) => drop(opened.send(Err(no_thread(why)))),
    };
    thread::Builder::new().name("outlast-server".into()).spawn(life).map_err(no_thread)?;
    opening.await.unwrap_or(Err(Error::ShutDown))
}

async fn run(builder: Builder, opened: oneshot::Sender<Result<Runtime, Error>>) {
    let (external, home) = (External::default(), home(builder.directory()));
    // The host's permission hook could refuse any work, so clients must register all work before
    // they run it.
    let rules = watch::Sender::new(Rules { register_first: true, ..Rules::default() });
    let open = async {
        let (home, _starting) = home?;
        let runtime = builder.recoverer(external.clone()).open().await?;
        let server = Server::new(&runtime, home, external, rules.subscribe());
        Ok((Listening::start(server)?, runtime))
    };
    let (mut listening, runtime) = match open.await {
        Ok(parts) => parts,
        Err(error) => return drop(opened.send(Err(error))),
    };
    let watched = runtime.downgrade();
    // If the host has stopped waiting, this drops the runtime, which then stops.
    drop(opened.send(Ok(runtime)));
    tokio::select! {
        biased;
        () = watched.stopped() => {}
        () = async { while listening.check_paths().await.is_ok() {} } => {}
    }
    listening.close().await;
}

/// Prepares the directory, and takes its start lock. While that lock is held, clients wait for the
/// socket instead of starting a daemon.
fn home(directory: &Path) -> Result<(Home, File), Error> {
    let cannot = |why: io::Error| {
        Error::Storage(format!("cannot use the state directory {}: {why}", directory.display()))
    };
    outlast_storage::make_private(directory).map_err(cannot)?;
    let home = Home::prepare(directory).map_err(|why| Error::Storage(with_causes(&why)))?;
    let starting = home.start_lock().map_err(cannot)?;
    outlast_system::files::lock(&starting).map_err(cannot)?;
    Ok((home, starting))
}

fn no_thread(why: io::Error) -> Error {
    Error::System(format!("cannot start the server's thread: {why}; see `ulimit -u`"))
}
