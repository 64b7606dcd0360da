//! `outlast detach`.

use anyhow::Result;
use clap::Args;
use outlast_client::Client;

use super::{
    Exit, Output,
    output::{remark, standing},
};

#[derive(Args)]
pub(super) struct Detach {
    /// A job's id, id prefix or name [default: all the session's foreground jobs]
    #[arg(value_name = "ID")]
    job: Option<String>,
}

impl Detach {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let (moved, why_none) = match self.job {
            Some(reference) => {
                let job = client.detach(client.resolve(Some(&reference))?)?;
                (Vec::from_iter((!job.state.is_final()).then_some(job.id)), standing(&job))
            }
            None => {
                let why_none = format!("session {} has no foreground job", client.session());
                (client.detach_all()?, why_none)
            }
        };
        out.print(&moved, |moved| moved.iter().map(|job| format!("{job}\n")).collect())?;
        if moved.is_empty() && !out.json {
            remark(format_args!("nothing to detach: {why_none}"));
        }
        Ok(Exit::OK)
    }
}
