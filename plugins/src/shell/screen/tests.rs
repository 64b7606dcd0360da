use super::{text::LEFT, *};

const SMALL: Size = Size { rows: 4, columns: 12 };

/// All the text, from the last wipe on.
fn shown(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut screen = Screen::new(SMALL);
    let scrolled: String = pieces.into_iter().map(|it| screen.read(it.as_ref()).scrolled).collect();
    scrolled[screen.shown_from() as usize..].to_owned() + &screen.text()
}

#[test]
fn output_reads_as_a_person_sees_it_however_it_is_split() {
    let long = "0123456 89".repeat(30) + "!";
    let left = format!("before\n{LEFT}\n table\n");
    let cases = [
        ("a\r\n\r\nb\r\n", "a\n\nb\n"),
        ("name? ", "name? "),
        ("top\x1b[4;1H", "top\n"),
        ("alpha\x1b[1;9H12\x1b[2;1Hbeta", "alpha   12\nbeta"),
        ("a 1\r\nb 1\r\n\x1b[2Aa 2\r\nb 2\r\n", "a 2\nb 2\n"),
        ("10%\r\x1b[K\x1b[32m9\x1b[m", "9"),
        ("\x1b(0lq\x1b[2bk\x1b(B", "┌───┐"),
        ("日本\x1b[7Gx", "日本  x"),
        ("a日本語日本語日本", "a日本語日本語日本"),
        (&format!("{long}\r\nend"), &format!("{long}\nend")),
        ("old\r\n\x1b[H\x1b[2Jnew", "new"),
        ("old\r\n\x1bcnew", "new"),
        ("all there is\r\n\x1b[H\x1b[2J", "all there is\n"),
        ("before\r\n\x1b[?1049h\x1b[2;2Htable", "before\n\n table\n"),
        ("before\r\n\x1b[?1049h\x1b[2;2Htable\x1b[2J\x1b[?1049l", &left),
        ("before\r\n\x1b[?1049h\x1b[2;2Htable\x1b[?1049lafter", "before\nafter"),
        ("\x1bPnever closed\r\nerror\r\n", "\nerror\n"),
    ];
    for (output, expected) in cases {
        assert_eq!(shown([output]), expected, "{output:?}");
        assert_eq!(shown(output.as_bytes().chunks(1)), expected, "{output:?}, byte by byte");
    }
    assert_eq!(shown(["e\u{301}e\u{301}\x1b[4Gx"]), "e\u{301}e\u{301} x");
    assert_eq!(Screen::new(SMALL).read(b"a 1\r\n\x1b[A\x1b[Ja 2\r\n").scrolled, "");
    assert_eq!(shown([b"a\xffb"]), "a\u{fffd}b");
}

#[test]
fn a_line_is_told_whole_and_once_unless_it_is_printed_again() {
    let lines = |output: &str| Screen::new(SMALL).read(output.as_bytes()).lines;
    assert_eq!(lines(&"error\r\n".repeat(9)), ["error"; 9]);
    assert_eq!(lines(&"\x1b[1;1Ha\x1b[1;4H1\x1b[2;1Hb".repeat(3)), ["a  1", "b"]);
    let redrawn = Screen::new(SMALL).read(b"1%\r2%\x1b[2K\x1b[Gdone\r\n\r\nnot yet");
    assert_eq!(redrawn.frames, ["1%", "2%", "done"]);
    assert_eq!(redrawn.lines, ["done", ""]);
    let long = "0123456789".repeat(20);
    assert_eq!(lines(&format!("{long}\r\n")), [long]);
}

#[test]
fn queries_are_answered_from_where_the_cursor_was_at_the_time() {
    let output = "ab\x1b[6n\r\n日\x1b[6n\x1b[99;99H\x1b[6n\x1b[c\x1b[18t\x1b[?2026$p\x1b[?u\
                  \x1b]0;title\x07\x1b]11;?\x1b\\";
    let expected = "\x1b[1;3R\x1b[2;3R\x1b[4;12R\x1b[?1;2c\x1b[8;4;12t\x1b[?2026;0$y\
                    \x1b]11;rgb:0000/0000/0000\x1b\\";
    for size in [1, output.len()] {
        let mut screen = Screen::new(SMALL);
        let replies = output.as_bytes().chunks(size).map(|piece| screen.read(piece).replies);
        assert_eq!(replies.collect::<String>(), expected);
    }
}
