//! A model that must fill in every field writes `""` or `0` for those that it has no use for. These
//! deserializers read such a value as an absent field. The built-in tools use them wherever the
//! value could mean nothing else.

use std::time::Duration;

use outlast_actors::units;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error as _},
};
use serde_json::Value;

/// Reads empty text, zero and `false` as absent.
pub(crate) fn if_empty<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    field: D,
) -> Result<Option<T>, D::Error> {
    let value = Value::deserialize(field)?;
    if is_empty(&value) {
        Ok(None)
    } else {
        T::deserialize(value).map(Some).map_err(D::Error::custom)
    }
}

/// Reads empty text and words such as "none" as absent. Zero is a real duration.
pub(crate) fn duration<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Duration>, D::Error> {
    match Value::deserialize(field)? {
        value if value != 0 && (is_empty(&value) || is_word_for_nothing(&value)) => Ok(None),
        value => units::duration::deserialize(value).map_err(D::Error::custom),
    }
}

pub(crate) fn size<'de, D: Deserializer<'de>>(field: D) -> Result<Option<u64>, D::Error> {
    match Value::deserialize(field)? {
        value if is_empty(&value) || is_word_for_nothing(&value) => Ok(None),
        value => {
            Ok(units::size::deserialize(value).map_err(D::Error::custom)?.filter(|&it| it > 0))
        }
    }
}

pub(crate) fn is_empty(value: &Value) -> bool {
    value.is_null() || value == 0 || value == false || value == ""
}

fn is_word_for_nothing(value: &Value) -> bool {
    let word = value.as_str().map(|text| text.trim().to_lowercase());
    matches!(word.as_deref(), Some("" | "null" | "none" | "undefined" | "default"))
}
