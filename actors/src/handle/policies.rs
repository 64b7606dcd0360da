//! The host's config of the clocks and the queues.

use std::{collections::HashMap, num::NonZeroUsize};

use outlast_protocol::{Policy, internal::PolicyInternals as _};

/// The defaults of the clocks, each tool's config, and the sizes of the queues.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Policies {
    defaults: Policy,
    tools: HashMap<String, Policy>,
    queues: HashMap<String, usize>,
}

impl Policies {
    /// Sets the weakest layer.
    pub fn defaults(self, defaults: Policy) -> Self {
        Self { defaults, ..self }
    }

    /// Sets one tool's config, which beats what that tool declares.
    pub fn tool(mut self, name: impl Into<String>, policy: Policy) -> Self {
        self.tools.insert(name.into(), policy);
        self
    }

    /// Sets how many jobs of a [queue](crate::Spec::queue) run at once. The default is one.
    pub fn queue(mut self, name: impl Into<String>, parallel: NonZeroUsize) -> Self {
        self.queues.insert(name.into(), parallel.get());
        self
    }

    pub(crate) fn queues(&self) -> HashMap<String, usize> {
        self.queues.clone()
    }

    pub(crate) fn for_tool(&self, name: &str, aliases: &[String], declared: Policy) -> Policy {
        let names = [name].into_iter().chain(aliases.iter().map(String::as_str));
        let configured = names.filter_map(|name| self.tools.get(name).copied());
        configured.fold(Policy::default(), Policy::or).or(declared).or(self.defaults)
    }
}
