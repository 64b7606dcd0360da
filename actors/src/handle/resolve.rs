//! From what a person types to a job's id.

use std::collections::BTreeSet;

use outlast_protocol::{JobId, internal::JobIdInternals as _, text};

use crate::{Error, Session, actor::mail::Select};

impl Session {
    /// Finds a job by its id, by its name in this session, or by a unique prefix of its id. A
    /// prefix without `job_` needs at least four characters, so that a mistyped name does not match
    /// some other session's job.
    pub async fn resolve(&self, reference: &str) -> Result<JobId, Error> {
        if let Ok(id) = reference.parse() {
            return Ok(id);
        }
        let link = &self.runtime().link;
        let digits = reference.strip_prefix(JobId::PREFIX).unwrap_or(reference);
        let (names, name) = (self.names().await?, reference.to_owned());
        let prefix = format!("{}{digits}", JobId::PREFIX);
        let unknown = || Error::UnknownJob(text::one_line(reference, 200));

        let named = link.select(Select::Named(names.clone(), name.clone()));
        let running = link.select(Select::StartingWith(prefix.clone()));
        let (named, running) = futures::try_join!(named, running)?;
        if let Some(job) = named.iter().max_by_key(|job| job.status.borrow().marker.order) {
            return Ok(job.id);
        }
        let (was_named, finished) = link
            .read(move |ledger| {
                let mut was_named = Vec::new();
                for session in &names {
                    was_named.extend(ledger.named(session, &name)?);
                }
                was_named.sort_by_key(|&id| ledger.finished(id).ok().flatten().map(|it| it.order));
                Ok((was_named.pop(), ledger.starting_with(&prefix, 3)?))
            })
            .await?;
        if let Some(id) = was_named {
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
