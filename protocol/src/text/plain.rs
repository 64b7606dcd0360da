//! Text that was not written for a terminal, made safe to show on one.

/// A tool's text with no control character but newline and tab, and with none of its words lost.
///
/// A carriage return ends a line, colours are dropped, and any other control character is shown as
/// a symbol. So unlike [`clean`](super::clean), it lets nothing draw over what came before.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((at, control)) =
        rest.char_indices().find(|&(_, it)| it.is_control() && !matches!(it, '\n' | '\t'))
    {
        shown += &rest[..at];
        rest = &rest[at + control.len_utf8()..];
        match (control, after_colour(rest)) {
            ('\r', _) if rest.starts_with('\n') => {}
            ('\r', _) => shown.push('\n'),
            ('\x1b', Some(after)) => rest = after,
            // Unicode's Control Pictures are in the order of ASCII's.
            (..' ', _) => shown.extend(char::from_u32(0x2400 + u32::from(control))),
            _ => shown.extend(control.escape_unicode()),
        }
    }
    shown + rest
}

/// What follows a colour's code, if `text` is the part of one after its escape character.
fn after_colour(text: &str) -> Option<&str> {
    let is_parameter = |it: char| it.is_ascii_digit() || matches!(it, ';' | ':');
    text.strip_prefix('[')?.trim_start_matches(is_parameter).strip_prefix('m')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_character_hides_a_word() {
        for (text, expected) in [
            ("one\r\ntwo\rthree", "one\ntwo\nthree"),
            ("\x1b[1;31mred\x1b[0m\tend\n", "red\tend\n"),
            ("ab\x08\x08c\0", "ab␈␈c␀"),
            ("kept\x1b[2K\x1b]0;title", "kept␛[2K␛]0;title"),
            ("é\u{9b}2J\x7f", r"é\u{9b}2J\u{7f}"),
        ] {
            assert_eq!(plain(text), expected);
        }
    }
}
