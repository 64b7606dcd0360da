use std::time::Duration;

use outlast_storage::LogWriter;

use super::*;

struct Logged {
    output: Output,
    writer: LogWriter,
    _directory: tempfile::TempDir,
}

impl Logged {
    fn ended(bytes: impl AsRef<[u8]>) -> Self {
        let mut logged = Self::running(LogWriter::DEFAULT_CAP);
        logged.write(bytes);
        logged.output.has_ended = true;
        logged
    }

    fn running(cap: u64) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let log = directory.path().join("output.log");
        let writer = LogWriter::open(&log, cap).unwrap();
        let output =
            Output { log, log_end: 0, result: String::new(), screen: None, has_ended: false };
        Self { output, writer, _directory: directory }
    }

    fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.writer.write(bytes.as_ref()).unwrap();
        self.output.log_end = self.writer.end();
    }

    fn page(&self, search: Search) -> LinePage {
        let mut scan = Scan::new(search).unwrap();
        while self.output.read_piece(&mut scan).unwrap() {}
        scan.finish(self.output.has_ended)
    }

    /// The lines of every page, as `NUMBER:TEXT`.
    fn all(&self, mut search: Search) -> Vec<String> {
        let mut lines = Vec::new();
        loop {
            let page = self.page(search.clone());
            lines.extend(numbered(&page));
            if !page.more {
                return lines;
            }
            search = search.after(page.next);
        }
    }
}

fn numbered(page: &LinePage) -> Vec<String> {
    page.lines.iter().map(|line| format!("{}:{}", line.number, line.text)).collect()
}

fn grep(pattern: &str) -> Search {
    Search::default().grep(pattern)
}

#[test]
fn a_pattern_sees_cleaned_lines() {
    let log = Logged::ended(b"\x1b[31mbad\x1b[0m 1\r\nfine\n\nbad \xff\0\nbad\rgood\nbad end");
    assert_eq!(log.all(grep("^bad .+$")), ["1:bad 1", "4:bad \u{fffd}", "6:bad end"]);
    assert_eq!(log.all(grep("^$")), ["3:"]);
    assert_eq!(log.all(grep("bad").offset(4)), ["6:bad end"]);
    assert_eq!(log.all(grep("bad").offset(u64::MAX)), [""; 0]);
}

#[test]
fn pages_of_any_size_give_each_line_once() {
    let mut log = Logged::ended(format!("a\n{}\n\nb", "é".repeat(150)));
    log.output.result = format!("{}\nresult\n", "x".repeat(200));
    let whole = log.all(Search::default().width(81));
    assert_eq!((whole.len(), &*whole[6], &*whole[10]), (11, "7:b", "11:result"));
    for limit in 1..=12 {
        assert_eq!(log.all(Search::default().width(81).limit(limit)), whole);
    }
    let last = log.page(Search::default().width(81).limit(5).last());
    assert_eq!((&numbered(&last)[..], last.more), (&whole[6..], true));
}

#[test]
fn of_a_broken_line_only_the_parts_that_a_match_touches_are_given() {
    let dots = |count| ".".repeat(count);
    let log = Logged::ended(format!("{}needle{}needle\n", dots(157), dots(300)));
    let numbers = |search| Vec::from_iter(log.page(search).lines.iter().map(|line| line.number));
    assert_eq!(numbers(grep("needle").width(80)), [2, 3, 6]);
    assert_eq!(numbers(grep("needle")), [1]);
}

#[test]
fn an_endless_line_is_read_in_parts_and_loses_no_character() {
    let endless = format!("x{}", "é".repeat(LONGEST_LINE));
    let log = Logged::ended(format!("first\n{endless}"));
    let parts = log.all(Search::default().offset(1));
    assert_eq!(parts.len(), 3);
    assert!(parts.iter().map(|part| &part[2..]).collect::<String>() == endless);
}

#[test]
fn a_follower_gets_a_line_once_and_whole() {
    let mut log = Logged::running(LogWriter::DEFAULT_CAP);
    log.write("one\ntw");
    assert_eq!(log.all(Search::default()), ["1:one", "2:tw"]);
    let follow = Search::default().wait(Duration::ZERO);
    let first = log.page(follow.clone());
    assert_eq!(numbered(&first), ["1:one"]);
    log.write("o\n");
    assert_eq!(log.all(follow.after(first.next)), ["2:two"]);
}

#[test]
fn a_capped_log_is_numbered_as_its_file_is_and_says_what_was_dropped() {
    let mut log = Logged::running(1024);
    log.write((1..=2000).map(|number| format!("{number}\n")).collect::<String>());
    let file = std::fs::read_to_string(&log.output.log).unwrap();
    assert_eq!(log.all(grep("^2000$|dropped")), [format!("{}:2000", file.lines().count())]);
    let mark = format!("[outlast: {} bytes of", log.page(grep("x")).dropped);
    let whole = log.all(Search::default().limit(1));
    assert_eq!(whole.iter().filter(|line| line.contains(&mark)).count(), 1);
}

#[test]
fn a_wrong_search_is_refused_with_its_cause() {
    for (search, cause) in [
        (grep("("), "unclosed group"),
        (grep(&"a".repeat(5000)), "longer than 4096"),
        (grep(r"\w{1000}{1000}"), "size limit"),
        (Search::default().limit(0), "`limit`"),
        (Search::default().width(1), "`width`"),
        (Search::default().after(format!("0-{}-0", u64::MAX)), "`after`"),
    ] {
        let refusal = Scan::new(search).err().unwrap().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
