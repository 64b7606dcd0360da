//! sled with no Outlast code, for the floor of a notice. Each commit gives the seconds that it took.

use std::{fs::File, path::Path};

use anyhow::Result;

use crate::sample::time;

pub(crate) struct BareStore {
    database: sled::Db,
    file: File,
}

impl BareStore {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let database = sled::Config::new().path(path).flush_every_ms(None).open()?;
        Ok(Self { database, file: File::open(path.join("db"))? })
    }

    /// One record of about a notice's size. On Linux, sled's `flush` alone does not sync.
    pub(crate) fn commit(&self) -> Result<f64> {
        let key = self.database.generate_id()?.to_be_bytes();
        time(|| {
            self.database.insert(key, &[0xA5; 256][..])?;
            self.database.flush()?;
            Ok(self.file.sync_data()?)
        })
    }

    /// The same record as a batch, which is all or nothing, as an ending must be. sled writes and waits twice for one.
    pub(crate) fn commit_batch(&self) -> Result<f64> {
        let mut batch = sled::Batch::default();
        batch.insert(&self.database.generate_id()?.to_be_bytes(), &[0xA5; 256][..]);
        time(|| {
            self.database.apply_batch(batch)?;
            self.database.flush()?;
            Ok(self.file.sync_data()?)
        })
    }
}
