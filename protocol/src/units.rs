//! Durations and sizes as people write them: `500ms`, `30s`, `2h`, `1MiB`.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serializer, de::Error as _};

/// Text that is not a duration or a size.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a {expected}")]
pub struct InvalidUnit {
    pub(crate) text: String,
    pub(crate) expected: &'static str,
}

/// Reads `500ms`, `30s`, `1h 30m` or `0`. A bare number is refused: its unit would be a guess.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidUnit> {
    humantime::parse_duration(text.trim()).map_err(|_| InvalidUnit {
        text: text.into(),
        expected: "duration: write it with its unit, like 500ms, 30s or 2h",
    })
}

/// Reads `4096`, `64KiB` or `1MB`, as bytes.
pub fn parse_size(text: &str) -> Result<u64, InvalidUnit> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| size.as_u64()).map_err(|_| InvalidUnit {
        text: text.into(),
        expected: "size: write it like 64KiB or 1MiB",
    })
}

/// A duration rounded for the eye: `340ms`, `4.2s`, `3m05s`, `2h07m`.
pub fn format_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{:.1}s", duration.as_secs_f64()).replace(".0s", "s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// A size rounded for the eye: `1.5 MiB`.
pub fn format_size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// Reads text or a number, so that `timeout = 0` works and `timeout = 30` is told what it lacks.
fn read<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: fn(&str) -> Result<T, InvalidUnit>,
) -> Result<Option<T>, D::Error> {
    let text = match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Null => return Ok(None),
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    parse(&text).map(Some).map_err(D::Error::custom)
}

/// `#[serde(with)]` for an `Option<Duration>`.
pub mod duration {
    use super::*;

    /// Writes the duration exactly, as text.
    pub fn serialize<S: Serializer>(value: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        match value {
            Some(duration) => to.collect_str(&humantime::format_duration(*duration)),
            None => to.serialize_none(),
        }
    }

    /// Reads what [`parse_duration`] does.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        read(from, parse_duration)
    }
}

/// `#[serde(with)]` for an `Option<u64>` of bytes.
pub mod size {
    use super::*;

    /// Writes the number of bytes, as text.
    pub fn serialize<S: Serializer>(value: &Option<u64>, to: S) -> Result<S::Ok, S::Error> {
        match value {
            Some(bytes) => to.collect_str(bytes),
            None => to.serialize_none(),
        }
    }

    /// Reads what [`parse_size`] does.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
        read(from, parse_size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_needs_its_unit_unless_it_is_zero() {
        assert_eq!(parse_duration(" 500ms"), Ok(Duration::from_millis(500)));
        assert_eq!(parse_duration("0"), Ok(Duration::ZERO));
        assert!(parse_duration("30").unwrap_err().to_string().contains("with its unit"));
    }

    #[test]
    fn durations_are_rounded_for_the_eye() {
        let shown =
            [340, 1000, 4249, 185_000, 7_620_000].map(Duration::from_millis).map(format_duration);
        assert_eq!(shown, ["340ms", "1s", "4.2s", "3m05s", "2h07m"]);
    }
}
