//! Wraps a server's tool as an Outlast tool, and runs its calls.

use std::sync::Arc;

use jsonschema::Validator;
use outlast_actors::{BoxError, Context, Ending, Origin, Spec, Tool, ToolInfo, Work, text};
use rmcp::model::{CallToolRequestParams, ServerResult};
use serde_json::Value;

use super::{
    connection::{Connection, failure},
    listing, names,
    pool::Pool,
    result, schema, task,
};

/// How often one call may be sent back for more input.
const MAX_ROUNDS: usize = 100;

/// Fetches a server's tools.
pub(super) async fn of(
    connection: &Connection,
    pool: &Arc<Pool>,
) -> Result<Vec<Arc<dyn Tool>>, BoxError> {
    let adapt = |(remote_name, mut info): (String, ToolInfo)| {
        let validator;
        (info.input_schema, validator) = schema::adapt(info.input_schema);
        let listed_as = names::fitting(&connection.server.name, &remote_name);
        Arc::new(McpTool { info, remote_name, listed_as, validator, pool: pool.clone() }) as _
    };
    Ok(listing::fetch(connection).await?.into_iter().map(adapt).collect())
}

struct McpTool {
    info: ToolInfo,
    remote_name: String,
    listed_as: Vec<String>,
    /// `None` for a schema that had to be mended, which leaves the check to the server.
    validator: Option<Validator>,
    pool: Arc<Pool>,
}

impl Tool for McpTool {
    fn info(&self) -> ToolInfo {
        self.info.clone()
    }

    fn listed_as(&self) -> Vec<String> {
        self.listed_as.clone()
    }

    fn prepare(&self, input: Value, _: &Origin) -> Result<Work, BoxError> {
        if let Some(Err(error)) = self.validator.as_ref().map(|schema| schema.validate(&input)) {
            let mistake = text::one_line(&error.to_string(), 1000);
            return Err(match error.instance_path().as_str().strip_prefix('/') {
                Some(field) => format!("{field}: {mistake}").into(),
                None => mistake.into(),
            });
        }
        let Value::Object(arguments) = input else {
            return Err("the input must be a JSON object".into());
        };
        let params = CallToolRequestParams::new(self.remote_name.clone()).with_arguments(arguments);
        let pool = self.pool.clone();
        Ok(Work::new(
            Spec::new(&self.info.name).declare(self.pool.server.declared).graceful(),
            async move |cx| {
                let (connection, _lease) = tokio::select! {
                    borrowed = pool.borrow(cx.caller()) => borrowed?,
                    cause = cx.stop_requested() => return Ok(Ending::stopped(cause)),
                };
                call(connection, params, &cx).await
            },
        ))
    }
}

async fn call(
    connection: Arc<Connection>,
    mut params: CallToolRequestParams,
    cx: &Context,
) -> Result<Ending, BoxError> {
    for _ in 0..MAX_ROUNDS {
        let wanted = match connection.call(params.clone(), cx).await? {
            // MCP does not acknowledge a cancellation.
            None => return Ok(Ending::abandoned(cx.stop_requested().await)),
            Some(ServerResult::InputRequiredResult(wanted)) => wanted,
            Some(ServerResult::CreateTaskResult(created)) => {
                return task::adopt(&connection, &created.task.task_id, cx).await;
            }
            Some(reply) => return result::ending(&connection.server, serde_json::to_value(reply)?),
        };
        let answering = async {
            match wanted.input_requests {
                Some(requests) => connection.client.answer_all(cx, requests).await.map(Some),
                None => {
                    tokio::time::sleep(task::POLL).await;
                    Ok(None)
                }
            }
        };
        params.input_responses = tokio::select! {
            answers = answering => answers?,
            cause = cx.stop_requested() => return Ok(Ending::stopped(cause)),
        };
        params.request_state = wanted.request_state;
    }
    Err(failure(&connection.server, &format!("it still wanted input after {MAX_ROUNDS} rounds")))
}
