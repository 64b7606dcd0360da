//! Markers: one for each recorded job that has not ended.

use outlast_protocol::{Clocks, Job, JobId, SessionId, Stop, lifecycle::Detached};

use crate::{
    Error, Ledger, keys,
    records::v1::{KeyRecord, MarkerRecord},
    table::Changes,
};

/// All that a restart needs to know of an unfinished job.
#[derive(Debug, Clone, PartialEq)]
pub struct Marker {
    /// The job.
    pub job: Job,
    /// The key that it was launched with.
    pub key: Option<Key>,
    /// How to find its work again. Without this, the work dies with the process.
    pub durable: Option<Durable>,
    /// Why it is in the background.
    pub detached: Option<Detached>,
    /// The stop that was asked for.
    pub stop: Option<Stop>,
    /// What was left of its timeout, and the whole periods of its other clocks.
    pub clocks: Clocks,
    /// Whether it is barred from the background.
    pub foreground_only: bool,
}

impl From<Job> for Marker {
    fn from(job: Job) -> Self {
        Self {
            job,
            key: None,
            durable: None,
            detached: None,
            stop: None,
            clocks: Clocks::default(),
            foreground_only: false,
        }
    }
}

/// A launch key, with a digest of the call that used it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Key {
    /// The caller's key.
    pub name: String,
    /// The digest.
    pub fingerprint: [u8; 16],
}

/// What a recoverer needs to find work that outlasts the process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Durable {
    pub(crate) kind: String,
    pub(crate) version: u32,
    pub(crate) payload: Vec<u8>,
}

impl Durable {
    /// Work of this `kind`, with a `payload` in the format that the kind calls `version`.
    pub fn new(kind: impl Into<String>, version: u32, payload: impl Into<Vec<u8>>) -> Self {
        Self { kind: kind.into(), version, payload: payload.into() }
    }

    /// The kind, which names its recoverer.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The version of the payload's format.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The payload.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }
}

/// A marker whose record is damaged.
#[derive(Debug, Clone)]
pub struct Unreadable {
    /// Its job.
    pub job: JobId,
    /// Its session.
    pub session: SessionId,
    /// What is wrong with it.
    pub error: Error,
}

impl Ledger {
    /// Writes or rewrites a job's marker, and binds its key to it.
    pub fn put_marker(&mut self, marker: &Marker) -> Result<(), Error> {
        let Job { id, session, .. } = &marker.job;
        let mut changes = Changes::new();
        self.table.put(&mut changes, keys::marker(*id, session), &MarkerRecord::new(marker))?;
        if let Some(key) = &marker.key {
            let record = KeyRecord { job: id.to_string(), fingerprint: key.fingerprint };
            self.table.put(&mut changes, keys::key(session, &key.name), &record)?;
        }
        self.table.stage(changes);
        Ok(())
    }

    /// One job's marker.
    pub fn marker(&self, job: JobId, session: &SessionId) -> Result<Option<Marker>, Error> {
        let read = |record: MarkerRecord| record.read(&self.directory);
        self.table.record(&keys::marker(job, session), read)
    }

    /// Every marker. The cost follows their number, not the history's length.
    pub fn markers(&self) -> Result<Vec<Result<Marker, Unreadable>>, Error> {
        let mut markers = Vec::new();
        for entry in self.table.scan(keys::MARKERS, b"")? {
            let key = entry?.0;
            let Some((job, session)) = keys::parse_marker(&key) else {
                tracing::error!(error = %Error::damaged(&key, "its key names no job"));
                continue;
            };
            let marker = self.marker(job, &session).transpose();
            markers.extend(
                marker.map(|read| read.map_err(|error| Unreadable { job, session, error })),
            );
        }
        Ok(markers)
    }

    /// Copies a damaged marker to where the job's later records do not overwrite it.
    pub fn set_marker_aside(&mut self, job: JobId, session: &SessionId) -> Result<(), Error> {
        let mut changes = Changes::new();
        self.table.set_aside(&mut changes, &keys::marker(job, session))?;
        self.table.stage(changes);
        Ok(())
    }

    /// The job that was launched with this key, and the fingerprint of its call.
    pub fn keyed(
        &self,
        session: &SessionId,
        key: &str,
    ) -> Result<Option<(JobId, [u8; 16])>, Error> {
        self.table.record(&keys::key(session, key), |record: KeyRecord| {
            Ok((record.job.parse().map_err(|_| "it names no job")?, record.fingerprint))
        })
    }

    pub(super) fn has_marker(&self, job: &Job) -> Result<bool, Error> {
        Ok(self.table.get(&keys::marker(job.id, &job.session))?.is_some())
    }
}
