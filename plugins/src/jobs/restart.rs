//! The action `restart`.

use std::collections::BTreeMap;

use outlast_actors::{BoxError, Context, JobHandle, OsText, Placeholder, ToolResult};

/// How the call id of one of Claude Code's own Bash calls begins. The protocol crate defines
/// it, but plugins use only the public API, so a test keeps this copy the same.
const CLAUDE_BASH: &str = "claude-bash:";

pub(super) async fn restart(
    cx: &Context,
    old: &JobHandle,
    env: BTreeMap<String, String>,
) -> Result<ToolResult, BoxError> {
    let (old, session) = (old.job(), cx.session());
    // Claude Code has rules of its own for commands, which would not see this run.
    if old.call_id.as_deref().is_some_and(|id| id.starts_with(CLAUDE_BASH)) {
        return Err(
            format!("{} is a Bash call; cancel it, and run it again with Bash", old.id).into()
        );
    }
    let env = env.into_iter().map(|(name, value)| (name, OsText::Text(value))).collect();
    let call = crate::shell::restart(session.runtime(), &old, session.id().clone(), env)?;
    let call = call.caller(cx.caller().clone());
    let new = session.runtime().session(old.session)?.call(call).await?.job();
    let standing = match new.state.is_final() {
        true => format!("{} {}.", new.id, new.summary()),
        false => Placeholder::from(new.clone()).to_string(),
    };
    let mut result = ToolResult::structured(serde_json::to_value(new)?);
    result.text = format!("{} is replaced. {standing}", old.id);
    Ok(result)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_prefix_of_a_bash_call_is_the_one_that_the_protocol_defines() {
        assert_eq!(super::CLAUDE_BASH, outlast_protocol::wire::CLAUDE_BASH);
    }
}
