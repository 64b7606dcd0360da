//! From what a person types to a job's id.

use std::{collections::BTreeSet, sync::Arc};

use outlast_protocol::{JobId, text};

use crate::{Error, Session};

impl Session {
    /// The job that a person means: by its id, its name in this session, or a unique start of its id.
    /// Without `job_`, a start needs four characters, lest a mistaken name match another session's job.
    pub async fn resolve(&self, reference: &str) -> Result<JobId, Error> {
        if let Ok(id) = reference.parse() {
            return Ok(id);
        }
        let link = &self.runtime().link;
        let digits = reference.strip_prefix(JobId::PREFIX).unwrap_or(reference);
        let sought = Arc::new((
            self.id().clone(),
            reference.to_owned(),
            format!("{}{digits}", JobId::PREFIX),
        ));
        let unknown = || Error::UnknownJob(text::one_line(reference, 200));

        let live = sought.clone();
        let (named, running) = link
            .table(move |table| {
                let (session, name, prefix) = &*live;
                let running = table.select(|status| {
                    status.is_launched && status.job.id.to_string().starts_with(prefix)
                });
                (table.named(session.clone(), name.clone()), running)
            })
            .await?;
        let (was_named, finished) = link
            .read(move |ledger| {
                let (session, name, prefix) = &*sought;
                Ok((ledger.named(session, name)?, ledger.starting_with(prefix, 3)?))
            })
            .await?;
        if let Some(id) = named.or(was_named) {
            return Ok(id);
        }
        let matches: BTreeSet<_> = running.iter().map(|job| job.id).chain(finished).collect();
        match Vec::from_iter(matches)[..] {
            _ if digits.is_empty() || reference.len() < 4 => Err(unknown()),
            [] => Err(unknown()),
            [id] => Ok(id),
            [one, other, ..] => Err(Error::Invalid(format!(
                "{reference:?} is ambiguous: it starts both {one} and {other}"
            ))),
        }
    }
}
