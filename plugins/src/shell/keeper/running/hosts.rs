//! What the keeper tells the hosts that follow it, and does for them.

use std::time::{Duration, Instant};

use super::RunningJob;
use crate::shell::{
    keeper::peers::Peer,
    wire::{self, News, Request},
};

/// The least time between two reports that the log has grown.
const NEWS_PERIOD: Duration = Duration::from_millis(50);
/// Most commands exit just after their last output. They need no such report, which would only
/// stand in the way of their ending.
const NEWS_DELAY: Duration = Duration::from_millis(3);

impl RunningJob {
    pub(super) fn welcome(&mut self, mut peer: Peer) {
        if peer.stream().set_nonblocking(true).is_ok() {
            peer.send(&News::Hello { version: wire::VERSION });
            if let Some(exit) = &self.exit {
                peer.send(&News::Ended(exit.clone()));
            }
            self.untold_since = (self.output.log().end() > 0).then_some(self.last_output);
            self.peers.push(peer);
        }
    }

    pub(super) fn accept(&mut self) {
        while let Ok((stream, _)) = self.listener.accept() {
            self.welcome(Peer::new(stream));
        }
    }

    pub(super) fn serve_peers(&mut self, now: Instant) {
        for index in 0..self.peers.len() {
            while let Some(request) = self.peers[index].receive() {
                match request {
                    Request::Stop { cause } => self.stop(cause, now),
                    Request::Release => {}
                    Request::Input { text, eof, is_key } => {
                        let refusal = match is_key {
                            true => self.stdin.press(&text, self.output.modes.as_ref()).err(),
                            false => self.stdin.send(&text, eof).err(),
                        };
                        self.stall.take_if(|_| refusal.is_none());
                        self.peers[index].send(&News::Input { refusal });
                    }
                }
            }
        }
        self.peers.retain(|peer| !peer.is_gone);
        let _ = self.stdin.flush();
    }

    pub(super) fn news_due(&self) -> Option<Instant> {
        let since = self.untold_since.filter(|_| !self.peers.is_empty() && self.exit.is_none())?;
        self.told_at.map(|last| last + NEWS_PERIOD).max(Some(since + NEWS_DELAY))
    }

    pub(super) fn tell_peers(&mut self, now: Instant) {
        let mut output = None;
        if self.news_due().is_some_and(|due| due <= now) {
            let shown = self.display.as_ref().and_then(|display| display.last_line());
            output = shown
                .or_else(|| self.output.last_line())
                .map(|last_line| News::Output { last_line });
            self.told_at = output.is_some().then_some(now);
            self.untold_since = None;
        }
        // A host that gets this news will read the screen, so save it first.
        let notices = self.watcher.notices.len();
        if output.is_some() || self.peers.iter().any(|peer| peer.notices_told < notices) {
            self.display.iter_mut().for_each(|display| display.save());
        }
        for peer in &mut self.peers {
            peer.flush();
            if let Some(news) = output.as_ref().filter(|_| !peer.is_behind()) {
                peer.send(news);
            }
            for notice in &self.watcher.notices
                [std::mem::replace(&mut peer.notices_told, self.watcher.notices.len())..]
            {
                peer.send(&News::Notice(notice.clone()));
            }
        }
    }
}
