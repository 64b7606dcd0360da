//! What hosts and plugins implement, and what their code is given.

mod context;
mod permission;
mod plugin;
pub(crate) mod plugin_thread;
mod promise;
mod recoverer;
mod registry;
mod tool;
mod work;

pub(crate) use context::StartKind;
pub use context::{Context, Input};
pub(crate) use permission::Hook;
pub use permission::{Permission, PermissionRequest};
pub use plugin::{Generation, Plugin, Scope};
pub(crate) use promise::Promise;
pub use promise::ToolDemand;
pub use recoverer::{Recoverer, Recovery};
pub(crate) use registry::{Published, Registry};
pub use tool::{FnTool, Origin, Tool, parse_input};
pub use work::{Spec, Work};
