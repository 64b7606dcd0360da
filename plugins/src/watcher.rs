//! Makes the notices of a job that is still running: it is ready, has matched a pattern, or has
//! stalled.
//!
//! Notices are numbered and kept, so each host that connects gets them all and drops the repeats.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream},
    time::{Duration, Instant},
};

use outlast_actors::{NoticeKind, text};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

const MAX_PATTERN: usize = 4096;
/// A longer line is matched in parts.
const MAX_LINE: usize = 16 << 10;
const PORT_PERIOD: Duration = Duration::from_millis(100);
/// The most notices of one kind that a job posts.
const MAX_OF_A_KIND: usize = 50;
const LINES_SHOWN: usize = 10;
/// Lines that match within this time go into one notice.
const GATHER: Duration = Duration::from_millis(200);

/// A notice about a job that is still running. Keepers send and store it, so fields may only be
/// added.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct InterimNotice {
    pub(crate) number: u32,
    pub(crate) kind: NoticeKind,
    pub(crate) detail: String,
}

pub(crate) fn compile(pattern: Option<&str>) -> Result<Option<Regex>, String> {
    match pattern {
        Some(pattern) if pattern.len() > MAX_PATTERN => {
            Err(format!("it is longer than {MAX_PATTERN} bytes"))
        }
        _ => pattern
            .map(|pattern| RegexBuilder::new(pattern).build().map_err(|error| error.to_string()))
            .transpose(),
    }
}

/// Refuses a ready port that something else has open.
pub(crate) fn check_is_closed(port: Option<u16>) -> Result<(), String> {
    port.filter(|&port| is_open(port)).map_or(Ok(()), |port| {
        Err(format!("port {port} is already open, so it cannot show that this job is ready"))
    })
}

/// Whether something on localhost takes connections on `port`.
fn is_open(port: u16) -> bool {
    let hosts = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
    hosts.into_iter().any(|host| {
        TcpStream::connect_timeout(&(host, port).into(), Duration::from_millis(50))
            .is_ok_and(|stream| !is_own_echo(&stream))
    })
}

/// When a closed port is probed, the kernel now and then picks that same port as the probe's
/// source. TCP then connects the probe to itself.
fn is_own_echo(stream: &TcpStream) -> bool {
    stream.local_addr().is_ok_and(|local| stream.peer_addr().is_ok_and(|peer| peer == local))
}

/// Watches a job's output and its port, and keeps the notices that they give rise to.
#[derive(Default)]
pub(crate) struct Watcher {
    pub(crate) notices: Vec<InterimNotice>,
    ready_pattern: Option<Regex>,
    /// The port, and when to try it next.
    ready_port: Option<(u16, Instant)>,
    watch: Option<Regex>,
    line: Vec<u8>,
    /// The matching lines that are not yet in a notice: the first few, their count, and when the
    /// notice is due.
    matched: Option<(Vec<String>, u64, Instant)>,
    quiet_until: Option<Instant>,
}

impl Watcher {
    pub(crate) fn new(
        ready_pattern: Option<Regex>,
        ready_port: Option<u16>,
        watch: Option<Regex>,
        now: Instant,
    ) -> Self {
        Self {
            ready_pattern,
            ready_port: ready_port.map(|port| (port, now)),
            watch,
            ..Self::default()
        }
    }

    /// Goes on from the notices of an earlier watcher of the same job.
    pub(crate) fn after(mut self, notices: Vec<InterimNotice>) -> Self {
        self.notices = notices;
        let was_ready = self.count(NoticeKind::Ready) > 0;
        self.ready_pattern.take_if(|_| was_ready);
        self
    }

    /// Whether it has a pattern left to look for.
    pub(crate) fn is_looking(&self) -> bool {
        self.ready_pattern.is_some() || self.watch.is_some()
    }

    /// The length of the unfinished line, if every match before that is in a notice.
    pub(crate) fn untold_bytes(&self) -> Option<u64> {
        self.matched.is_none().then_some(self.line.len() as u64)
    }

    pub(crate) fn read(&mut self, output: &[u8], now: Instant) {
        if !self.is_looking() {
            return;
        }
        for part in output.split_inclusive(|byte| b"\r\n".contains(byte)) {
            self.line.extend_from_slice(part);
            if part.ends_with(b"\n") || part.ends_with(b"\r") || self.line.len() > MAX_LINE {
                self.end_line(now);
            }
        }
        // A prompt or a banner may never end its line.
        self.check_ready(&text::clean(&self.line));
    }

    fn end_line(&mut self, now: Instant) {
        let line = text::clean(&self.line);
        self.line.clear();
        self.read_line(line.trim_end_matches('\n'), now);
    }

    /// Takes a whole line of plain text.
    pub(crate) fn read_line(&mut self, line: &str, now: Instant) {
        self.check_ready(line);
        if !line.is_empty() && self.watch.as_ref().is_some_and(|watch| watch.is_match(line)) {
            let due = self.quiet_until.unwrap_or(now).max(now + GATHER);
            let (shown, count, _) = self.matched.get_or_insert((Vec::new(), 0, due));
            *count += 1;
            if shown.len() < LINES_SHOWN {
                shown.push(text::message(line, 300));
            }
        }
    }

    pub(crate) fn check_ready(&mut self, line: &str) {
        if !line.is_empty()
            && self.ready_pattern.as_ref().is_some_and(|pattern| pattern.is_match(line))
        {
            self.ready(text::message(line, 300));
        }
    }

    fn ready(&mut self, detail: String) {
        (self.ready_pattern, self.ready_port) = (None, None);
        self.add(NoticeKind::Ready, detail);
    }

    pub(crate) fn stalled(&mut self, prompt: String) {
        if self.count(NoticeKind::Stalled) < MAX_OF_A_KIND {
            self.add(NoticeKind::Stalled, prompt);
        }
    }

    /// When the next notice of matched lines is due. The last notice allowed is saved for the job's
    /// end.
    fn matches_due(&self) -> Option<Instant> {
        self.matched
            .as_ref()
            .filter(|_| self.count(NoticeKind::Matched) + 1 < MAX_OF_A_KIND)
            .map(|&(.., due)| due)
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.matches_due().into_iter().chain(self.ready_port.map(|(_, due)| due)).min()
    }

    pub(crate) fn tick(&mut self, now: Instant) {
        match self.ready_port {
            Some((port, due)) if due <= now && is_open(port) => {
                self.ready(format!("Port {port} takes connections."))
            }
            Some((port, due)) if due <= now => self.ready_port = Some((port, now + PORT_PERIOD)),
            _ => {}
        }
        if self.matches_due().is_some_and(|due| due <= now) {
            // Each notice costs a model turn, so the gaps double, from 1 s to about a minute.
            self.quiet_until =
                Some(now + Duration::from_secs(1 << self.count(NoticeKind::Matched).min(6)));
            self.tell_matches();
        }
    }

    /// Puts the remaining matches in a notice, and stops watching.
    pub(crate) fn finish(&mut self, now: Instant) {
        self.end_line(now);
        self.tell_matches();
        (self.ready_pattern, self.ready_port, self.watch) = (None, None, None);
    }

    fn tell_matches(&mut self) {
        let Some((mut lines, count, _)) = self.matched.take() else { return };
        if let rest @ 1.. = count - lines.len() as u64 {
            lines.push(format!("[{rest} more lines matched]"));
        }
        self.add(NoticeKind::Matched, lines.join("\n"));
    }

    fn count(&self, kind: NoticeKind) -> usize {
        self.notices.iter().filter(|notice| notice.kind == kind).count()
    }

    fn add(&mut self, kind: NoticeKind, detail: String) {
        self.notices.push(InterimNotice { number: self.notices.len() as u32, kind, detail });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ready_pattern_sees_through_colour_and_split_reads_and_fires_once() {
        let now = Instant::now();
        let mut watcher =
            Watcher::new(compile(Some("^ready in \\d+ ms")).unwrap(), None, None, now);
        for part in ["starting\n\x1b[32mrea", "dy\x1b[0m in 12 ms", "\nready in 5 ms\n"] {
            watcher.read(part.as_bytes(), now);
        }
        assert_eq!(
            watcher.notices,
            [InterimNotice { number: 0, kind: NoticeKind::Ready, detail: "ready in 12 ms".into() }]
        );
    }

    #[tokio::test]
    async fn a_probe_that_reached_itself_has_found_no_server() {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        assert!(is_own_echo(&socket.connect(address).await.unwrap().into_std().unwrap()));
    }

    #[test]
    fn a_day_of_matches_makes_a_bounded_number_of_notices_that_count_every_line() {
        let start = Instant::now();
        let mut watcher = Watcher::new(None, None, compile(Some("error")).unwrap(), start);
        for second in 0..86_400 {
            let now = start + Duration::from_secs(second);
            watcher.read(b"error\n", now);
            watcher.tick(now);
        }
        watcher.finish(start);
        let told = |line: &str| {
            line.strip_prefix('[')
                .map_or(1, |rest| rest.split(' ').next().unwrap().parse().unwrap())
        };
        assert_eq!(
            watcher.notices.iter().flat_map(|notice| notice.detail.lines()).map(told).sum::<u64>(),
            86_400
        );
        assert_eq!(watcher.notices.len(), MAX_OF_A_KIND);
    }
}
