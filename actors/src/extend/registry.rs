//! The published tools, and which of them has which name.

use std::{collections::BTreeMap, mem, sync::Arc};

use outlast_protocol::internal::TroubleInternals as _;

use super::Promise;
use crate::{Error, Tool, ToolInfo, Trouble, TroubleState};

#[derive(Default)]
pub(crate) struct Registry {
    /// By the names that they are listed under.
    pub(crate) tools: BTreeMap<String, Published>,
    /// Activations that are under way or queued.
    pub(crate) rebuilds: usize,
    pub(crate) was_activated: bool,
    /// The promises that are not yet fulfilled. This map and the next two are keyed by plugin id.
    pub(crate) promises: BTreeMap<String, Promise>,
    /// What running generations say is wrong.
    pub(super) reported: BTreeMap<String, Vec<String>>,
    /// Why the revision that was asked for is not the one running.
    pub(crate) failures: BTreeMap<String, String>,
}

#[derive(Clone)]
pub(crate) struct Published {
    owner: String,
    /// The tool's description, in which `name` is the name that it is listed under.
    pub(crate) info: Arc<ToolInfo>,
    pub(crate) tool: Arc<dyn Tool>,
    /// Its own name, and then every other that it answers to.
    pub(crate) names: Vec<String>,
    /// What to list it under if its name is taken, best last.
    spare_names: Vec<String>,
}

impl Published {
    pub(super) fn new(owner: String, tool: Arc<dyn Tool>) -> Self {
        let (mut info, mut spare_names) = (tool.info(), tool.listed_as());
        let others = spare_names.iter().filter(|&name| *name != info.name);
        let names = [&info.name].into_iter().chain(others).cloned().collect();
        spare_names.reverse();
        if let Some(best) = spare_names.pop() {
            info.name = best;
        }
        Self { owner, info: Arc::new(info), tool, names, spare_names }
    }

    /// When two tools want the same name, the one with the lower rank gets it. So the outcome does
    /// not depend on which plugin started first.
    fn rank(&self) -> (bool, &str) {
        (!self.spare_names.is_empty(), &self.owner)
    }
}

impl Registry {
    pub(crate) fn troubles(&self) -> Vec<Trouble> {
        let failed = (self.failures.iter())
            .map(|(plugin, failure)| Trouble::new(plugin, TroubleState::Failed, failure));
        let retrying = self.reported.iter().flat_map(|(plugin, all)| {
            all.iter().map(move |message| Trouble::new(plugin, TroubleState::Retrying, message))
        });
        let is_silent = |plugin: &&String| self.reported.get(*plugin).is_none_or(Vec::is_empty);
        let starting = (self.promises.keys().filter(is_silent)).map(|plugin| {
            Trouble::new(plugin, TroubleState::Starting, "its tools are still to come")
        });
        failed.chain(retrying).chain(starting).collect()
    }

    /// The tool that is listed under this name, or else one that answers to it.
    pub(crate) fn find(&self, name: &str) -> Option<&Published> {
        let answers = |tool: &&Published| tool.names.iter().any(|known| known == name);
        self.tools.get(name).or_else(|| self.tools.values().find(answers))
    }

    pub(super) fn withdraw(&mut self, owner: &str) {
        self.tools.retain(|_, tool| tool.owner != owner);
    }

    /// Replaces all of `owner`'s tools with `tools`. If any of them cannot get a name, nothing
    /// changes.
    pub(super) fn replace(&mut self, owner: &str, tools: &[Published]) -> Result<(), Error> {
        let mut next = Self { tools: self.tools.clone(), ..Self::default() };
        next.withdraw(owner);
        tools.iter().try_for_each(|tool| next.insert(tool.clone()))?;
        self.tools = next.tools;
        Ok(())
    }

    fn insert(&mut self, mut tool: Published) -> Result<(), Error> {
        while let Some(holder) = self.tools.get_mut(&tool.info.name) {
            let first_owner = holder.owner.clone();
            if tool.rank() < holder.rank() {
                mem::swap(holder, &mut tool);
            }
            let Some(spare) = tool.spare_names.pop() else {
                return Err(Error::Conflict(format!(
                    "the plugin {first_owner:?} already has a tool named {:?}",
                    tool.info.name
                )));
            };
            Arc::make_mut(&mut tool.info).name = spare;
        }
        self.tools.insert(tool.info.name.clone(), tool);
        Ok(())
    }
}
