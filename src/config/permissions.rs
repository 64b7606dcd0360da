//! Which tools may run.

use std::collections::BTreeMap;

use outlast::{Permission, PermissionRequest};
use outlast_protocol::wire::Rules;

/// The `permission` keys of a config.
pub(crate) struct Permissions {
    pub(super) default: Permission,
    pub(super) tools: BTreeMap<String, Permission>,
    pub(super) remotes: BTreeMap<String, Permission>,
}

impl Permissions {
    /// The permission for a call. If its tool has several names, the strictest rule wins. The rule
    /// of the call's remote applies only if it is stricter still.
    pub(crate) fn judge(&self, call: &PermissionRequest) -> Permission {
        let names = call.aliases.iter().chain([&call.job.tool]);
        let strictness = |rule: &Permission| (*rule == Permission::Deny, *rule == Permission::Ask);
        let rules = names.filter_map(|name| self.tools.get(name).copied());
        let of_tool = rules.max_by_key(strictness).unwrap_or(self.default);
        let of_remote = call.job.remote.as_ref().and_then(|name| self.remotes.get(name).copied());
        std::cmp::max_by_key(of_tool, of_remote.unwrap_or(of_tool), strictness)
    }

    fn of(&self, tool: &str) -> Permission {
        self.tools.get(tool).copied().unwrap_or(self.default)
    }

    /// Which external work a client must register before it runs the work.
    pub(crate) fn rules(&self, revision: u64) -> Rules {
        let register_first = self.default != Permission::Allow;
        let differs = |tool: &&String| (self.of(tool) != Permission::Allow) != register_first;
        Rules {
            register_first,
            except: self.tools.keys().filter(differs).cloned().collect(),
            revision,
        }
    }
}
