//! `outlast relay`, the hidden verb from which the opencode plugin gets its notices.
//!
//! It acknowledges no notice, because only the plugin knows whether the model has seen one.

use std::io::{self, Read as _};

use anyhow::Result;
use outlast_client::{Client, Error};
use outlast_protocol::{session::Wanted, wire::OutlookState};

use super::{Exit, Output, hook_process::closing_after};
use crate::wake::LONG_WAIT;

/// Prints the session's next batch of notices, or an empty one once none can come.
pub(super) fn run(client: &Client, out: Output) -> Result<Exit> {
    // stdin closes when opencode dies, and nobody is left to read the batch.
    let client = closing_after(client, || drop(io::stdin().read(&mut [0])))?;
    loop {
        let outlook = match client.outlook(Wanted::Any, LONG_WAIT) {
            Err(Error::Closed) => return Ok(Exit::OK),
            outlook => outlook?,
        };
        if outlook.state != OutlookState::Later {
            out.print(&outlook.notices, |_| String::new())?;
            return Ok(Exit::OK);
        }
    }
}
