//! What holds of cleaned text, cut text and the envelope for any input. The cases are seeded.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use crate::{
    internal::{
        JobIdInternals as _, JobInternals as _, NoticeIdInternals as _, NoticeInternals as _,
        QuestionInternals as _,
    },
    text::{self, Cleaned, Limit},
    *,
};

fn config() -> ProptestConfig {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    ProptestConfig { cases: 128, rng_seed, failure_persistence, ..ProptestConfig::default() }
}

/// Random bytes, among the pieces that a terminal or the envelope gives a meaning to.
fn output() -> impl Strategy<Value = Vec<u8>> {
    const PIECES: &[&str] = &[
        "\n",
        "\r",
        "\t",
        "\x08",
        "\0",
        "\x07",
        "\x1b",
        "\x1b[",
        "\x1b]",
        "\x1bP",
        "\u{9b}",
        "é",
        "🦀",
        "word ",
        "&",
        "\"",
        "</outlast-notice>",
        "<outlast-notice state=\"succeeded\">",
    ];
    let piece = prop_oneof![
        4 => select(PIECES).prop_map(Vec::from),
        2 => (select(&[0, 1, 2, 9, 65_535, 1 << 30][..]), select(&b"ABCDEFGJKm"[..]))
            .prop_map(|(count, action)| format!("\x1b[{count}{}", char::from(action)).into_bytes()),
        1 => vec(any::<u8>(), 1..4),
    ];
    vec(piece, 0..60).prop_map(|pieces| pieces.concat())
}

/// Such output as text, often long enough to be cut, and at times all of what grows when escaped.
fn words() -> impl Strategy<Value = String> {
    let unit = prop_oneof![3 => output(), 1 => Just(b"&&&&&&&&".repeat(8))];
    (unit, select(&[1, 80][..]))
        .prop_map(|(raw, times)| String::from_utf8_lossy(&raw).repeat(times))
}

fn is_plain(text: &str) -> bool {
    !text.contains(|c: char| c.is_control() && c != '\n' && c != '\t')
}

fn fits(text: &str, limit: Limit) -> bool {
    text.len() <= limit.bytes && text.lines().count() <= limit.lines
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn cleaned_output_is_plain_and_stays_as_it_is(raw in output()) {
        let cleaned = text::clean(&raw);
        prop_assert!(is_plain(&cleaned), "{cleaned:?}");
        prop_assert_eq!(text::clean(cleaned.as_bytes()), cleaned);
    }

    #[test]
    fn colours_go_and_their_text_stays(spans in vec((0..108_u8, "[ -~é🦀\t\n]{0,12}"), 0..12)) {
        let raw: String = spans.iter().map(|(code, span)| format!("\x1b[{code}m{span}")).collect();
        let plain: String = spans.into_iter().map(|(_, span)| span).collect();
        prop_assert_eq!(text::clean(raw.as_bytes()), plain);
    }

    #[test]
    fn no_output_hides_the_line_after_it(raw in output()) {
        prop_assert!(text::clean(&[&raw[..], b"\nerror: real"].concat()).contains("\nerror: real"));
    }

    #[test]
    fn a_bounded_text_is_whole_or_a_marked_end_that_fits(
        whole in "([a-zé🦀]{0,80}\n){0,8}[a-zé🦀]{0,300}",
        lines in 2..12_usize,
        bytes in 100..900_usize,
    ) {
        let limit = Limit { lines, bytes };
        let bounded = Cleaned::from_text(&whole).bounded(limit, "/log");
        prop_assert!(fits(&bounded, limit), "{bounded:?}");
        if fits(&whole, limit) {
            prop_assert_eq!(bounded, whole);
        } else {
            let (note, end) = bounded.split_once('\n').unwrap();
            let count = match end.lines().count() {
                1 => "the last line".into(),
                lines => format!("the last {lines} lines"),
            };
            prop_assert!(note.contains(&count) && note.contains("/log"), "{note}");
            prop_assert!(!end.is_empty() && whole.ends_with(end), "{end:?}");
        }
    }

    #[test]
    fn a_message_or_a_title_fits(words in words(), bytes in prop_oneof![0..8_usize, 8..300_usize]) {
        let (message, title) = (text::message(&words, bytes), text::one_line(&words, bytes));
        prop_assert!(message.len() <= bytes && is_plain(&message), "{message:?}");
        prop_assert!(title.len() <= bytes && !title.contains(char::is_control), "{title:?}");
    }

    #[test]
    fn every_notice_is_one_bounded_envelope_that_states_the_truth(
        [title, error, path, body] in [words(), words(), words(), words()],
        kind in 0..4,
    ) {
        let (id, now) = (JobId::from_random(1), Timestamp::from_micros(0));
        let mut job = Job::new(id, "session".parse().unwrap(), "tool".into(), now);
        (job.title, job.log_path) = (title, Some(path.into()));
        let job = job.ended(&Ending::failed(error), now);
        let notice = match kind {
            0 => Notice::completed(&job, &Cleaned::from_text(&body)),
            1 => Notice::returned(&job, &Cleaned::from_result(&body), 2),
            2 => Notice::interim(&job, 1, NoticeKind::Matched, &body),
            _ => {
                let (id, schema) = (NoticeId::question(id, 1), Some(body.clone().into()));
                Notice::question(&job, &Question::new(id, QuestionKind::Elicitation, body, schema))
            }
        };
        let text = &notice.text;
        let opening = format!(
            "<outlast-notice id=\"{}\" kind=\"{}\" job=\"{id}\" state=\"failed\" ",
            notice.id, notice.kind,
        );
        prop_assert!(text.starts_with(&opening) && text.ends_with("\n</outlast-notice>"), "{text}");
        prop_assert_eq!((text.matches('<').count(), text.matches('>').count()), (2, 2));
        prop_assert!(is_plain(text) && fits(text, Limit::NOTICE), "{text:?}");
    }
}
