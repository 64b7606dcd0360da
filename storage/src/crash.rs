//! Named moments at which a test can have the process killed.
//!
//! Only the `crash-points` feature, which the project's own tests turn on, gives them any code. The
//! process then sends itself SIGKILL at the point that `OUTLAST_CRASH_AT` names.

macro_rules! points {
    ($($name:ident),* $(,)?) => {
        /// A moment just before or after a durable step.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[allow(missing_docs, reason = "the place where each is reached explains it")]
        pub enum CrashPoint {
            $($name),*
        }

        impl CrashPoint {
            /// Every point.
            #[cfg(feature = "crash-points")]
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

points! {
    FormatDrafted, FormatWritten, FormatRaised, StoreOpened,
    SpareCopied, SpareMade, PuttingBack, PutBack,
    BatchApplied, BatchFlushed, BatchSynced,
    BeforeMarker, AfterMarker, DirectoryMade, LockTaken, KeeperSpawned, BeforeLaunchReply,
    BeforeCheckpoint, AfterCheckpoint,
    BeforeRelease, AfterRelease, ReleaseSent,
    BeforeDetach, AfterDetach,
    BeforeStop, AfterStop, StopSent,
    ResultDrafted, ResultWritten,
    BeforeEnding, AfterEnding, EndingShown,
    BeforeInterim, AfterInterim,
    BeforeAcknowledgement, AfterAcknowledgement,
    BeforePruning, LogPruned, FilesPruned, RecordsPruned, RecordsDeleted,
    CompactionDrafted, StoreRetired, StoreReplaced,
    MarkersRead, MarkerSetAside, OrphansSignalled, RecoveryPlanned, JobsReadopted, RecoveryDone,
}

impl CrashPoint {
    /// Dies here, if the environment says so.
    #[inline]
    pub fn reach(self) {
        #[cfg(feature = "crash-points")]
        {
            use std::{
                env,
                io::{self, Write as _},
                sync::LazyLock,
            };

            static CHOSEN: LazyLock<Option<CrashPoint>> = LazyLock::new(|| {
                let name = env::var("OUTLAST_CRASH_AT").ok()?;
                CrashPoint::ALL.iter().copied().find(|point| format!("{point:?}") == name)
            });
            if *CHOSEN == Some(self) {
                // In one write, so that no other thread's words get into it.
                let _ = io::stderr().write_all(format!("crashing at {self:?}\n").as_bytes());
                outlast_system::processes::kill_self();
            }
        }
    }
}
