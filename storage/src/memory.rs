//! The real ledger with no disk under it, for the simulation.

use crate::{Directory, Ledger, table::Table};

/// A [`Ledger`] in memory, whose owner decides what becomes of each commit.
pub struct MemoryLedger {
    staged: Ledger,
    committed: Ledger,
}

impl Default for MemoryLedger {
    fn default() -> Self {
        let empty = || Ledger { table: Table::in_memory(), directory: Directory::nowhere() };
        Self { staged: empty(), committed: empty() }
    }
}

impl MemoryLedger {
    /// What a write sees and changes.
    pub fn staged(&mut self) -> &mut Ledger {
        &mut self.staged
    }

    /// What a read or a restart sees.
    pub fn committed(&self) -> &Ledger {
        &self.committed
    }

    /// Keeps what is staged.
    pub fn commit(&mut self) {
        self.committed.table.copy_from(&self.staged.table);
    }

    /// Loses what is staged, as a failed commit or a crash does.
    pub fn roll_back(&mut self) {
        self.staged.table.copy_from(&self.committed.table);
    }
}
