use std::{fs, thread};

use super::*;

/// Output in which each byte tells its offset.
fn output(offsets: std::ops::Range<u64>) -> Vec<u8> {
    offsets.map(|offset| (offset % 251) as u8).collect()
}

#[test]
fn a_log_under_its_cap_is_exact() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("output.log");
    assert_eq!(LogReader::new(&path).read(0, 10).unwrap(), Chunk::default());
    LogWriter::open(&path, 4096).unwrap().write(&output(0..4096)).unwrap();
    assert_eq!(fs::read(&path).unwrap(), output(0..4096));
}

#[test]
fn a_capped_log_keeps_its_first_and_last_parts_across_a_reopening() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("output.log");
    LogWriter::open(&path, 4096).unwrap().write(&output(0..50_000)).unwrap();
    LogWriter::open(&path, 4096).unwrap().write(&output(50_000..100_000)).unwrap();

    let file = fs::read(&path).unwrap();
    assert!(
        file.len() <= 4096
            && file.starts_with(&output(0..1024))
            && file.ends_with(&output(99_488..100_000))
    );
    let last = LogReader::new(&path).read(1024, usize::MAX).unwrap();
    assert_eq!((last.next(), &last.bytes), (100_000, &output(last.offset..100_000)));
    assert!(
        String::from_utf8_lossy(&file)
            .contains(&format!(" {} bytes of output were dropped", last.skipped))
    );
}

#[test]
fn a_follower_never_sees_a_byte_out_of_place() {
    const TOTAL: u64 = 3_000_000;
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("output.log");
    let mut writer = LogWriter::open(&path, 8192).unwrap();
    let writing = thread::spawn(move || {
        output(0..TOTAL).chunks(1000).try_for_each(|part| writer.write(part))
    });
    let mut offset = 0;
    while offset < TOTAL {
        let chunk = LogReader::new(&path).read(offset, 3000).unwrap();
        assert_eq!(chunk.offset, offset + chunk.skipped);
        assert_eq!(chunk.bytes, output(chunk.offset..chunk.next()));
        offset = chunk.next();
    }
    writing.join().unwrap().unwrap();
}

#[test]
fn a_writer_that_keeps_to_the_room_drops_nothing_that_is_unread() {
    for (cap, step) in [(1024, 1), (1024, 333), (5000, 129), (5000, 9000)] {
        let dir = tempfile::tempdir().unwrap();
        let mut log = LogWriter::open(&dir.path().join("output.log"), cap).unwrap();
        let mut unread = 0;
        while unread < 4 * cap {
            let (end, room) = (log.end(), log.room_without_dropping(unread));
            log.write(&output(end..end + room)).unwrap();
            let chunk = log.read(unread, step).unwrap();
            assert!(chunk.skipped == 0 && !chunk.bytes.is_empty(), "{cap} {step} {unread}");
            unread = chunk.next();
        }
    }
}

#[test]
fn a_copy_that_skips_keeps_every_byte_at_its_offset_through_later_compactions() {
    for first in [0, 100, 3000, 50_000] {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("output.log");
        let mut log = LogWriter::open(&path, 4096).unwrap();
        log.write(&output(0..first)).unwrap();
        log.skip_to(60_000).unwrap();
        for (start, end) in [(60_000, 60_010), (60_010, 90_000)] {
            LogWriter::open(&path, 4096).unwrap().write(&output(start..end)).unwrap();
            let (reader, head) = (LogReader::new(&path), first.min(1024));
            let last = reader.read(head, usize::MAX).unwrap();
            assert_eq!((last.next(), &last.bytes), (end, &output(last.offset..end)));
            assert!(fs::read(&path).unwrap().starts_with(&output(0..head)));
            assert!(last.offset >= 60_000 && fs::metadata(&path).unwrap().len() <= 4096);
        }
    }
}
