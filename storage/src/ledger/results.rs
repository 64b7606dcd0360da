//! Results: a small one is a record in the table, and a large one a file in its job's directory.

use std::{
    fs,
    io::{self, Write as _},
};

use outlast_protocol::{JobId, ToolResult, internal::NoticeInternals as _};

use crate::{
    CrashPoint, Error, Finished, Ledger,
    directory::{private_file, sync_directory},
    error::is_full,
    keys, make_private,
    records::{self, v1::ResultRecord, v2},
    reserve::check_room,
    table::{Changes, Table},
};

/// The largest result that stays in the table, where it costs no sync of its own. A shell job's
/// result always fits.
const SMALL: usize = 64 << 10;

impl Ledger {
    /// A finished job's result. If that was pruned, this gives a sentence that says so, after
    /// whatever output the job's notice still holds. Whoever reads the result acknowledges the
    /// notice, so that output would otherwise be lost.
    pub fn result(&self, job: JobId) -> Result<ToolResult, Error> {
        if let Some(result) = self.table.record(&keys::result(job), records::read_result)? {
            return Ok(result);
        }
        let pruned = || {
            let kept = self.pending_ending(job).map(|notice| notice.output()).unwrap_or_default();
            ToolResult::text(format!(
                "{kept}[The result of {job} was pruned, to keep history within its limits of age and size.]"
            ))
        };
        match self.finished(job)? {
            Some(Finished { is_result_pruned: true, .. }) => return Ok(pruned()),
            Some(Finished { result_bytes: 1.., .. }) => {}
            _ => return Ok(ToolResult::default()),
        }
        let path = self.directory.result(job);
        match fs::read(&path) {
            // Pruning removes a job's files before it changes its record.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(pruned()),
            bytes => records::read_result(&bytes.map_err(Error::io("read", &path))?)
                .map_err(|cause| Error::Damaged { key: path.display().to_string(), cause }),
        }
    }

    /// Drops a finished job's result, and keeps the job and its notices. The caller removes its files.
    pub fn prune_result(&mut self, finished: &Finished) -> Result<(), Error> {
        if finished.result_bytes == 0 {
            return Ok(());
        }
        let pruned = Finished { result_bytes: 0, is_result_pruned: true, ..finished.clone() };
        let mut changes = Changes::new();
        self.table.remove(&mut changes, keys::result(pruned.job.id))?;
        self.table.put(&mut changes, keys::finished(pruned.job.id), &v2::finished(&pruned))?;
        self.table.stage(changes);
        Ok(())
    }

    /// Gives the size of the stored result. A file is on disk before `changes` can be committed.
    pub(super) fn put_result(
        &self,
        changes: &mut Changes,
        job: JobId,
        result: &ToolResult,
    ) -> Result<u64, Error> {
        self.table.remove(changes, keys::result(job))?;
        if *result == ToolResult::default() {
            return Ok(0);
        }
        let record = records::encode(&ResultRecord::new(result));
        if record.len() > SMALL && self.table.is_on_disk() {
            match self.write_result_file(job, &record) {
                Ok(()) => return Ok(record.len() as u64),
                Err(error) if is_full(&error) => {
                    return Err(Error::io("write", &self.directory.result(job))(error));
                }
                // The job's own work can spoil its directory, and that must not hold up its ending.
                Err(error) => tracing::warn!(%job, %error, "a large result goes into the table"),
            }
        }
        Table::add(changes, keys::result(job), &record)?;
        Ok(record.len() as u64)
    }

    fn write_result_file(&self, job: JobId, record: &[u8]) -> io::Result<()> {
        let (directory, path) = (self.directory.job(job), self.directory.result(job));
        let draft = path.with_extension("new");
        check_room(self.directory.path(), record.len())?;
        make_private(&directory)?;
        let mut file = private_file().truncate(true).open(&draft)?;
        let written = file.write_all(record).and_then(|()| file.sync_data());
        CrashPoint::ResultDrafted.reach();
        // An ending can be stored again, and the file that a record leads to must never be torn.
        written
            .and_then(|()| fs::rename(&draft, &path))
            .inspect_err(|_| drop(fs::remove_file(&draft)))?;
        sync_directory(&directory)?;
        sync_directory(&self.directory.jobs())?;
        CrashPoint::ResultWritten.reach();
        Ok(())
    }
}
