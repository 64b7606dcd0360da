//! opencode's plugin: a whole file of Outlast's own.

use anyhow::{Result, ensure};
use serde_json::to_string as quoted;

use super::{Part, Program};

const HEADER: &str = "// Written by `outlast setup opencode`, which overwrites any edit.\n";
const SOURCE: &str = include_str!("outlast.ts");

pub(super) struct Plugin(pub(super) Program);

impl Part for Plugin {
    fn show(&self, text: &str) -> Result<String> {
        ensure!(
            text.is_empty() || text.starts_with(HEADER),
            "`outlast setup` did not write it; move it away"
        );
        Ok(text.into())
    }

    fn install(&self, _: &str) -> Result<String> {
        let source = SOURCE
            .replace(r#""__OUTLAST_BINARY__""#, &quoted(&self.0.binary)?)
            .replace(r#""__OUTLAST_DIR__""#, &quoted(&self.0.directory)?);
        Ok(format!("{HEADER}{source}"))
    }

    fn remove(&self, _: &str) -> Result<String> {
        Ok(String::new())
    }
}
