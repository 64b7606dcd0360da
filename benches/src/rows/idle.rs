//! The memory of a daemon with nothing to do.

use anyhow::Result;

use crate::{
    process,
    queues::{Outlast, Queue as _},
    sample::interleave,
    table::{Figure::Bytes, Line},
};

pub(super) fn measure() -> Result<Vec<Line>> {
    let mut resident = || {
        let outlast = Outlast::fresh()?;
        outlast.start_then_wait()?;
        outlast.check_succeeded(1)?;
        process::resident_bytes(outlast.pid())
    };
    let [bytes] = interleave(0, 3, [&mut resident])?;
    Ok(vec![
        Line::new("the idle daemon's memory", Bytes(bytes.median()))
            .method("RSS after one job; median of 3"),
    ])
}
