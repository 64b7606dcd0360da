//! `outlast mcp`.

use anyhow::{Context as _, Result};
use outlast_client::{Async, Client};
use outlast_plugins::shell::current_caller;

use crate::{
    cli::{Exit, heavy::Mcp, place},
    wake::Pairing,
};

impl Mcp {
    pub(crate) async fn run(self, client: &Client<Async>) -> Result<Exit> {
        // `current_caller` changes the umask for an instant, so it runs before the first read of
        // stdin starts a thread.
        let caller = current_caller();
        let session = place::session_in(place::CLAUDE_SESSION)?;
        let client = session.map_or_else(|| client.clone(), |session| client.acting_as(session));
        let pairing =
            Pairing::offer(client.home(), client.session()).context("cannot record the session")?;
        super::serve(client, pairing, caller, self.background_after).await?;
        Ok(Exit::OK)
    }
}
