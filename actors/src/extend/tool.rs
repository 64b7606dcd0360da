//! Tools: what a model can call.

use std::{marker::PhantomData, sync::Arc};

use outlast_protocol::{Caller, Ending, Policy, SessionId, internal::SessionIdInternals as _};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{BoxError, Context, Error, Spec, ToolInfo, Work};

/// Turns a call's input into [`Work`]. For most tools [`FnTool`] is enough.
pub trait Tool: Send + Sync + 'static {
    /// What a model is told of it.
    fn info(&self) -> ToolInfo;

    /// Names to list the tool under instead of its own, in order of preference. It gets the first
    /// one that no other tool has.
    ///
    /// Calls and policies can use any of these names, or the tool's own. Its jobs always carry its
    /// own.
    fn listed_as(&self) -> Vec<String> {
        Vec::new()
    }

    /// Checks the input, and describes the work without starting it: the call may yet be denied.
    /// An error refuses the call, and no job is made. But if the input has values that plainly
    /// stand for what the schema wants, such as `"80"` for a number or `null` for an optional field,
    /// the tool is asked once more, with those put right.
    fn prepare(&self, input: Value, origin: &Origin) -> Result<Work, BoxError>;

    /// As [`prepare`](Self::prepare), but `None` if that would fail, do I/O or take time. It runs on
    /// the actors' thread, which saves waking another, and must not panic.
    ///
    /// This is for Outlast's own tools, and is not stable.
    #[doc(hidden)]
    fn prepare_at_once(&self, _input: &Value, _origin: &Origin) -> Option<Work> {
        None
    }
}

/// Where a call comes from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Origin {
    /// The calling session.
    pub session: SessionId,
    /// The calling process's surroundings.
    pub caller: Arc<Caller>,
    /// The job that this call [replaces](crate::Call::replacing). That job may still be running,
    /// and holding a port or a file.
    pub replaces: Option<outlast_protocol::JobId>,
}

impl Origin {
    /// The id for a new child of the calling session.
    pub fn child_session(&self) -> Result<SessionId, Error> {
        Ok(self.session.child(crate::link::random()?)?)
    }
}

/// Reads a tool's input. The error names the field that is wrong.
pub fn parse_input<I: DeserializeOwned>(input: Value) -> Result<I, BoxError> {
    serde_path_to_error::deserialize(input).map_err(|error| error.to_string().into())
}

/// A tool made of an async function. Its input type gives both the schema and the check.
pub struct FnTool<I, F> {
    info: ToolInfo,
    declared: Policy,
    function: Arc<F>,
    input: PhantomData<fn(I)>,
}

impl<I: JsonSchema, F> FnTool<I, F> {
    /// A tool that runs `function` for each call.
    pub fn new<R, T>(name: impl Into<String>, description: impl Into<String>, function: F) -> Self
    where
        F: Fn(I, Context) -> R,
        R: Future<Output = Result<T, BoxError>>,
    {
        let info = ToolInfo::of::<I>(name, description);
        Self { info, declared: Policy::default(), function: Arc::new(function), input: PhantomData }
    }

    /// Declares the tool's own clocks, or bars it from the background.
    pub fn declare(self, declared: Policy) -> Self {
        Self { declared, ..self }
    }
}

impl<I, F, R, T> Tool for FnTool<I, F>
where
    I: DeserializeOwned + Send + 'static,
    F: Fn(I, Context) -> R + Send + Sync + 'static,
    R: Future<Output = Result<T, BoxError>> + Send + 'static,
    T: Into<Ending>,
{
    fn info(&self) -> ToolInfo {
        self.info.clone()
    }

    fn prepare(&self, input: Value, _: &Origin) -> Result<Work, BoxError> {
        let (input, function) = (parse_input(input)?, self.function.clone());
        Ok(Work::new(Spec::new(&self.info.name).declare(self.declared), move |cx| {
            function(input, cx)
        }))
    }
}
