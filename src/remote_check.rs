//! `outlast remote check`. It reads the config file directly, and needs no daemon.

use std::path::Path;

use anyhow::{Context as _, Result};
use outlast::remote::CheckStep;

use crate::{
    cli::{Exit, Output, output::table, place},
    config::Config,
};

pub(crate) async fn run(directory: &Path, name: &str, out: Output) -> Result<Exit> {
    let path = place::home(directory)?.config();
    let config = Config::load(&path)?;
    let remotes = config.remotes();
    let remote = remotes.get(name).with_context(|| {
        let known = Vec::from_iter(remotes.keys().copied()).join(", ");
        let known = if known.is_empty() { known } else { format!("; it has {known}") };
        format!("{} has no [remote.{name}]{known}", path.display())
    })?;
    let steps = remote.check().await;
    out.print(&steps, |steps| table(steps.iter().map(row)))?;
    Ok(if steps.iter().all(|step| step.ok) { Exit::OK } else { Exit::FAILED })
}

fn row(CheckStep { step, ok, detail, .. }: &CheckStep) -> Vec<String> {
    vec![step.to_string(), if *ok { "ok" } else { "FAILED" }.into(), detail.clone()]
}
