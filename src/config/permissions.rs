//! Which tools may run.

use std::collections::BTreeMap;

use outlast::Permission;

/// The `permission` keys of a config.
pub(crate) struct Permissions {
    pub(super) default: Permission,
    pub(super) tools: BTreeMap<String, Permission>,
}

impl Permissions {
    pub(crate) fn of(&self, tool: &str) -> Permission {
        self.tools.get(tool).copied().unwrap_or(self.default)
    }
}
