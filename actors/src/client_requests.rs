//! Converts a [`Call`] or a [`Spec`] into the request that `outlast::Client` sends to the daemon.
//!
//! The conversions are here because they read private fields. They are not part of the public API,
//! since `outlast` does not export the request types.

use std::sync::Arc;

use outlast_protocol::wire::{CallRequest, RegisterRequest};

use crate::{Call, Spec, call::Target};

/// Gives the request, and whether a dropped handle detaches the call. It fails if the call has an
/// option that the HTTP API cannot carry.
#[doc(hidden)]
impl TryFrom<Call> for (CallRequest, bool) {
    type Error = &'static str;

    fn try_from(Call { target, options }: Call) -> Result<Self, Self::Error> {
        let Target::Tool { name: tool, input } = target else {
            return Err("a client cannot call a `Work`; use `spawn`");
        };
        if options.policy.allow_background.is_some() || !options.elapsed.is_zero() {
            return Err("a client's call of a tool cannot set `allow_background` or `elapsed`");
        }
        if options.by_task {
            return Err("a client's call cannot be `by_task`");
        }
        if options.replaces.is_some() {
            return Err("a client's call cannot be `replacing` a job; use `Session::restart`");
        }
        let (key, retry_key) =
            if options.is_retry_key { (None, options.key) } else { (options.key, None) };
        let request = CallRequest {
            tool,
            input: Some(input),
            background: options.background.then_some(true),
            key,
            retry_key,
            call_id: options.call_id,
            name: options.name,
            parent: options.parent,
            timeout: options.policy.timeout,
            idle_timeout: options.policy.idle_timeout,
            background_after: options.policy.background_after,
            default_background_after: options.fallback.background_after,
            detach_within: options.detach_within,
            caller: options.caller.map(Arc::unwrap_or_clone),
            ..CallRequest::default()
        };
        Ok((request, options.detach_on_drop))
    }
}

/// Gives the request, and whether the work is graceful. It fails if the spec has an option that the
/// HTTP API cannot carry.
#[doc(hidden)]
impl TryFrom<Spec> for (RegisterRequest, bool) {
    type Error = String;

    fn try_from(spec: Spec) -> Result<Self, Self::Error> {
        let needs_runtime = [
            ("command", spec.command.is_some()),
            ("child_session", spec.child_session.is_some()),
            ("declare", spec.declared != Default::default()),
            ("durable", spec.durable.is_some()),
            ("stop_deadline", spec.governance.stop_deadline.is_some()),
            ("runs_own_clocks", spec.governance.runs_clocks),
            ("decides_ending", spec.governance.decides_ending),
            ("confirms_start", spec.governance.confirms_start),
            ("writes_own_log", spec.writes_own_log),
            ("accepts_input", spec.accepts_input),
            ("max_jobs", spec.max_jobs.is_some()),
            ("queue", spec.queue.is_some()),
            ("after", !spec.after.is_empty()),
            ("launched_by", spec.launcher.is_some()),
            ("remote", spec.remote.is_some()),
        ];
        if let Some((option, _)) = needs_runtime.into_iter().find(|&(_, is_set)| is_set) {
            return Err(format!("`Spec::{option}` works only in an embedded runtime"));
        }
        let request = RegisterRequest {
            tool: spec.tool,
            title: spec.title,
            input: spec.input,
            name: spec.name,
            background: spec.background.then_some(true),
            allow_background: spec.policy.allow_background,
            timeout: spec.policy.timeout,
            idle_timeout: spec.policy.idle_timeout,
            background_after: spec.policy.background_after,
            ..RegisterRequest::default()
        };
        Ok((request, spec.graceful))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_that_no_route_takes_is_refused_and_not_dropped() {
        for spec in [Spec::new("index").queue("heavy"), Spec::new("index").after("build")] {
            let refusal = <(RegisterRequest, bool)>::try_from(spec).unwrap_err();
            assert!(refusal.ends_with("works only in an embedded runtime"), "{refusal}");
        }
        let (job, session) = ("job_000000000000".parse().unwrap(), "ses_1".parse().unwrap());
        let call = Call::new("shell", serde_json::json!({})).replacing(job, session);
        assert!(<(CallRequest, bool)>::try_from(call).is_err());
    }
}
