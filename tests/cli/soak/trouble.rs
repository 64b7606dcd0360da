//! What is done to the daemon while its clients work.

use std::{fs, thread, time::Duration};

use rustix::process::Signal;

use super::Soak;
use crate::harness::{Running, is_alive, signal, until};

impl Soak {
    /// Kills the daemon, and sometimes its successor as that starts. The sleeps pick the moments.
    pub(super) fn kill(&self, kill: u64) {
        let pid = self.daemon.pid();
        thread::sleep(Duration::from_micros(self.roll(("moment", kill), 30_000)));
        signal(pid, Signal::KILL);
        until("the daemon is dead", || !is_alive(pid));
        self.book.count("kills");
        if self.roll(("again", kill), 8) == 0 {
            let successor = Running::new(&mut self.daemon.command(&["serve"]));
            thread::sleep(Duration::from_micros(self.roll(("early", kill), 100_000)));
            successor.signal(Signal::KILL);
            // It exits by itself if a client has started another first.
            if successor.finish().code.is_none() {
                self.book.count("kills of a starting daemon");
            }
        }
        self.daemon.start();
    }

    pub(super) fn reload_or_prune(&self, key: u64) {
        if self.roll(("prune", key), 2) == 0 {
            let _alone = self.history.write().unwrap();
            self.daemon.ask("POST /v1/prune?max_age=1s", "");
            return self.book.count("prunes");
        }
        // The shell plugin is rebuilt, since its settings change.
        let world = &self.daemon.world;
        fs::write(world.path("draft"), format!("[shell]\nwithhold = [\"SECRET_{key}\"]\n"))
            .unwrap();
        fs::rename(world.path("draft"), world.state.join("config.toml")).unwrap();
        self.daemon.ask("POST /v1/reload", "");
        self.book.count("reloads");
    }
}
