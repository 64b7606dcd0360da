//! JSON text as other languages write it, made fit for a strict parser.

use std::borrow::Cow;

/// The length of an escape such as `\u00e9`.
const ESCAPE: usize = 6;

/// JSON text with U+FFFD in place of invalid UTF-8 and of each escaped half of a surrogate pair,
/// and without a leading byte order mark. Nothing else changes.
///
/// JavaScript and Python write such a half, `\ud83d` for one, when they cut a string in the middle
/// of an emoji.
pub fn repair_json(raw: &[u8]) -> Cow<'_, str> {
    let mut text = String::from_utf8_lossy(raw.strip_prefix("\u{feff}".as_bytes()).unwrap_or(raw));
    let mut from = 0;
    while let Some(found) = text[from..].find('\\') {
        let at = from + found;
        from = match (code_unit(&text, at), code_unit(&text, at + ESCAPE)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at + 2 * ESCAPE,
            (Some(0xd800..=0xdfff), _) => {
                text.to_mut().replace_range(at..at + ESCAPE, r"\ufffd");
                at + ESCAPE
            }
            // The escaped character is passed over, because it may be a backslash.
            _ => text.ceil_char_boundary(at + 2),
        };
    }
    text
}

/// The value of the `\uXXXX` that starts at the byte `at`, if one does.
fn code_unit(text: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(text.get(at..at + ESCAPE)?.strip_prefix(r"\u")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_no_character_is_replaced() {
        let cases: [(&[u8], &str); 9] = [
            (br#""a\ud83d""#, r#""a\ufffd""#),
            (br#""\uDE00\uD83D\n""#, r#""\ufffd\ufffd\n""#),
            (br#""\ud83d\ud83d\ude00""#, r#""\ufffd\ud83d\ude00""#),
            (br#""\ud83d\u0041""#, r#""\ufffd\u0041""#),
            (br#""\\ud83d \\\ud83d""#, r#""\\ud83d \\\ufffd""#),
            (b"\"caf\xe9\"", "\"caf\u{fffd}\""),
            (b"\xef\xbb\xbf{}", "{}"),
            (r"\é \ud8é".as_bytes(), r"\é \ud8é"),
            (br"\", r"\"),
        ];
        for (raw, expected) in cases {
            assert_eq!(repair_json(raw), expected);
        }
    }
}
