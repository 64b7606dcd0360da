//! Reading the inbox while leaving out claimed notices, and working out whether a wanted notice can
//! still come.

use std::{collections::BTreeSet, ops::ControlFlow};

use serde::{Deserialize, Serialize};

use super::SessionState;
use crate::{BatchBuilder, Notice, NoticeId};

/// Which notices a waiter waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Wanted {
    /// Those that are worth a model turn of their own. Others come along with one of these.
    Waking,
    /// Any notice.
    Any,
}

/// What a reader asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selection {
    /// Every notice that is offered.
    All,
    /// The first batch of notices other than these, which the reader has already been given.
    Unseen(BTreeSet<NoticeId>),
    /// The first batch of the notices that do not have `by_task` set.
    Untasked,
    /// The first batch if the inbox has a wanted notice, and otherwise nothing.
    Due(Wanted),
}

/// What a reader is given.
#[derive(Debug, Default, PartialEq)]
pub struct Offer {
    /// The notices, the oldest first.
    pub notices: Vec<Notice>,
    /// For [`Selection::Due`]: whether a wanted notice can still come. A job is unfinished, or one
    /// is claimed and the claim may lapse.
    pub may_come: bool,
    /// For [`Selection::Unseen`]: those that were seen and have left the inbox, as far as is known.
    pub gone: BTreeSet<NoticeId>,
}

/// One pass over the inbox. It is made on the store's thread, with the claims as they were when it
/// was asked for.
#[derive(Debug)]
pub struct Reading {
    selection: Selection,
    claimed: BTreeSet<NoticeId>,
    settling: BTreeSet<NoticeId>,
    batch: BatchBuilder,
    is_full: bool,
    is_due: bool,
    may_come: bool,
    gone: BTreeSet<NoticeId>,
}

impl Reading {
    /// Whether the notice with this id needs to be read.
    pub fn wants(&mut self, id: NoticeId) -> bool {
        if self.gone.remove(&id) || self.settling.contains(&id) {
            return false;
        }
        matches!(self.selection, Selection::Due(_)) || !self.claimed.contains(&id)
    }

    /// Takes the next notice, and says whether to go on.
    pub fn take(&mut self, notice: Notice) -> ControlFlow<()> {
        let is_wanted = notice.wake || self.selection != Selection::Due(Wanted::Waking);
        if self.claimed.contains(&notice.id) {
            self.may_come |= is_wanted;
        } else if !(notice.by_task && self.selection == Selection::Untasked) {
            self.is_due |= is_wanted;
            self.is_full = self.is_full || !self.batch.offer(notice);
        }
        if !(self.is_full && self.is_due) {
            return ControlFlow::Continue(());
        }
        // The pass stops early, so a seen notice that it has not met may still be further on in the
        // inbox.
        self.gone.clear();
        ControlFlow::Break(())
    }
}

impl<J: Clone> SessionState<J> {
    /// Begins a read. A job leaves this state only after its ending is stored, so the read finds
    /// either the job unfinished or its notice.
    pub fn begin_reading(&self, selection: Selection) -> Reading {
        Reading {
            claimed: self.claims.keys().copied().collect(),
            settling: self.settling.clone(),
            batch: match selection {
                Selection::All => BatchBuilder::unbounded(),
                _ => BatchBuilder::default(),
            },
            is_full: false,
            is_due: false,
            may_come: !self.jobs.is_empty(),
            gone: match &selection {
                Selection::Unseen(seen) => seen.clone(),
                _ => BTreeSet::new(),
            },
            selection,
        }
    }

    /// Ends a read. If one of its notices was claimed meanwhile, this gives the selection back, and
    /// the read must be made again.
    pub fn finish_reading(&self, reading: Reading) -> Result<Offer, Selection> {
        let Reading { selection, batch, is_due, may_come, gone, .. } = reading;
        let notices = if is_due { batch.finish() } else { Vec::new() };
        let is_taken =
            |it: &Notice| self.claims.contains_key(&it.id) || self.settling.contains(&it.id);
        match notices.iter().any(is_taken) {
            true => Err(selection),
            false => Ok(Offer { notices, may_come, gone }),
        }
    }
}
