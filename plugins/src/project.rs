//! Finds the project that a directory belongs to.

use std::path::Path;

/// The git root above `directory`, else `directory` itself.
pub fn root_of(directory: &Path) -> &Path {
    directory.ancestors().find(|parent| parent.join(".git").exists()).unwrap_or(directory)
}
