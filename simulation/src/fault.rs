//! Mistakes that can be put into the wiring, to show that the checks catch them.

/// One mistake.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// What follows a job's work lives in its plugin's scope, and ends at a rebuild.
    ObserverInPlugin,
    /// Writes are answered when they are staged.
    AnswerBeforeCommit,
    /// A repeated ending is stored again.
    NoDeduplication,
    /// Recovery starts lost work again.
    RerunLostWork,
    /// Work that is gone without a word is taken to have succeeded.
    UnknownIsSuccess,
    /// A dead actor is replaced while the ending that it decided still waits for the disk.
    ReviveDuringEnding,
    /// A revived job goes by its marker alone, though the write of its detach failed.
    ReviveForgetsDetach,
    /// A revived job that had no marker is shown before it has one.
    ReviveBeforeMarker,
    /// A background job's ending relies on a marker whose write may have failed.
    EndWithoutMarker,
}

impl Fault {
    pub(crate) const ALL: [Self; 9] = [
        Self::ObserverInPlugin,
        Self::AnswerBeforeCommit,
        Self::NoDeduplication,
        Self::RerunLostWork,
        Self::UnknownIsSuccess,
        Self::ReviveDuringEnding,
        Self::ReviveForgetsDetach,
        Self::ReviveBeforeMarker,
        Self::EndWithoutMarker,
    ];
}
