//! `outlast send`.

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::wire::InputRequest;

use super::Exit;

#[derive(Args)]
pub(super) struct Send {
    /// A job's id, id prefix or name
    #[arg(value_name = "ID")]
    job: String,
    /// The text to send. A newline is added, unless --key is given
    #[arg(required_unless_present_any = ["eof", "key"], allow_negative_numbers = true)]
    text: Option<String>,
    /// Press this key after the text, such as q, enter, up or ctrl-c. Can be repeated
    #[arg(long, value_name = "NAME")]
    key: Vec<String>,
    /// Close the job's stdin afterwards
    #[arg(long)]
    eof: bool,
}

impl Send {
    pub(super) fn run(self, client: &Client) -> Result<Exit> {
        let job = client.resolve(Some(&self.job))?;
        let ending = if self.key.is_empty() { "\n" } else { "" };
        let text = self.text.map(|text| text + ending).unwrap_or_default();
        client.send_with_keys(job, InputRequest { text, keys: self.key, eof: self.eof })?;
        Ok(Exit::OK)
    }
}
