//! A keeper whose job waits for a queue or another job. It keeps the job's environment in memory
//! meanwhile, since that is never written to disk.
//!
//! It listens on a separate socket, so that a missing control socket still proves that nothing ran.
//! For the same reason, it leaves no record if it is stopped.

use std::{fs, io, time::Duration};

use outlast_system::{
    job::Wakeups,
    transport::{Watch, poll},
};

use super::peers::Peer;
use crate::shell::{
    files::JobFiles,
    wire::{News, Refusal, Request},
};

/// How often a keeper with no host checks whether its job's files have been deleted.
const LONELY_PERIOD: Duration = Duration::from_secs(30);

/// Gives the host that released the job, or `None` if the job is never to run.
pub(super) fn hold(first: Peer, files: &JobFiles, signals: &Wakeups) -> io::Result<Option<Peer>> {
    let listener = files.listen_while_held()?;
    listener.set_nonblocking(true)?;
    let (mut hosts, mut newcomers) = (Vec::new(), vec![first]);
    loop {
        newcomers
            .extend(std::iter::from_fn(|| listener.accept().ok()).map(|(host, _)| Peer::new(host)));
        for mut host in newcomers.drain(..) {
            host.stream().set_nonblocking(true)?;
            host.send(&News::Holding);
            hosts.push(host);
        }
        for index in 0..hosts.len() {
            while let Some(request) = hosts[index].receive() {
                match request {
                    Request::Release => {
                        drop(listener);
                        let _ = fs::remove_file(files.holding_socket());
                        return Ok(Some(hosts.swap_remove(index)));
                    }
                    Request::Stop { .. } => return Ok(None),
                    Request::Input { .. } => {
                        let why = "it has not begun to run yet".into();
                        let refusal = Some(Refusal { why, is_full: true });
                        hosts[index].send(&News::Input { refusal });
                    }
                }
            }
        }
        hosts.retain(|host| !host.is_gone);
        if signals.any_came() && signals.should_terminate() || !files.holding_socket().exists() {
            return Ok(None);
        }
        let mut watched =
            vec![Watch::new(signals.bell(), true, false), Watch::new(&listener, true, false)];
        watched.extend(hosts.iter().map(|host| Watch::new(host.stream(), true, false)));
        let period = hosts.is_empty().then_some(LONELY_PERIOD);
        // The result does not matter, since the loop checks everything again.
        let _ = poll(&mut watched, period);
    }
}
