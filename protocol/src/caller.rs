//! What a job inherits from whoever called it.

use std::{any::Any, ffi::OsString, fmt, panic::AssertUnwindSafe, path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

/// The calling process's surroundings. What is left out is taken from the runtime's own process.
///
/// It travels with a call and its nested calls, and is never written to disk.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Caller {
    /// The working directory. One whose name is not UTF-8 travels as a variable's value does.
    #[serde(with = "exact_path")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub cwd: Option<PathBuf>,
    /// The whole environment, as pairs of name and value.
    pub env: Option<Vec<(OsText, OsText)>>,
    /// The file mode creation mask.
    pub umask: Option<u32>,
    /// The soft limit on open files.
    pub open_files: Option<u64>,
    #[serde(skip)]
    extensions: Extensions,
}

/// The values of [`Caller::with_extension`]. They are ignored when callers are compared.
#[derive(Clone, Default)]
struct Extensions(Vec<Arc<AssertUnwindSafe<Box<dyn Any + Send + Sync>>>>);

impl PartialEq for Extensions {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Extensions {}

impl Caller {
    /// Sets the working directory.
    pub fn cwd(self, directory: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(directory.into()), ..self }
    }

    /// Sets the whole environment.
    pub fn env(
        self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter();
        let env = variables.map(|(name, value)| (name.into().into(), value.into().into()));
        Self { env: Some(env.collect()), ..self }
    }

    /// Attaches a value of the host's own, which a tool can get with
    /// [`extension`](Self::extension). It is never serialized, and is dropped when the call and its
    /// nested calls are over.
    pub fn with_extension(mut self, value: impl Any + Send + Sync) -> Self {
        self.extensions.0.push(Arc::new(AssertUnwindSafe(Box::new(value))));
        self
    }

    /// The latest [extension](Self::with_extension) of this type.
    pub fn extension<T: Any>(&self) -> Option<&T> {
        self.extensions.0.iter().rev().find_map(|value| value.0.downcast_ref())
    }
}

impl fmt::Debug for Caller {
    /// Leaves out the environment, which holds secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").field("cwd", &self.cwd).finish_non_exhaustive()
    }
}

mod exact_path {
    use serde::{Deserializer, Serializer};

    use super::{Deserialize as _, OsString, OsText, PathBuf, Serialize as _};

    pub(super) fn serialize<S: Serializer>(
        path: &Option<PathBuf>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        path.clone().map(|path| OsText::from(path.into_os_string())).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<PathBuf>, D::Error> {
        Ok(Option::<OsText>::deserialize(from)?.map(|path| OsString::from(path).into()))
    }
}

/// An operating-system string that is a plain JSON string whenever it can be.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(untagged, expecting = "expected a string")]
pub enum OsText {
    /// Valid UTF-8.
    Text(String),
    /// Anything else, as `{"Unix": [bytes]}`.
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, Vec<u32>>))]
    Raw(OsString),
}

impl From<OsString> for OsText {
    fn from(text: OsString) -> Self {
        text.into_string().map_or_else(Self::Raw, Self::Text)
    }
}

impl From<OsText> for OsString {
    fn from(text: OsText) -> Self {
        match text {
            OsText::Text(text) => text.into(),
            OsText::Raw(raw) => raw,
        }
    }
}
