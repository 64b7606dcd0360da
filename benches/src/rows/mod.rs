//! The rows of the table. Each gives one or more lines.

mod durable;
pub(crate) mod floors;
pub(crate) mod foreground;
mod idle;
mod latency;
pub(crate) mod launch;
mod notice;
mod output;
pub(crate) mod pending;
pub(crate) mod recovery;
mod sleeping;
mod slow_disk;
pub(crate) mod syncs;
mod throughput;

use anyhow::Result;

use crate::table::Line;

pub(crate) type Row = (&'static str, fn() -> Result<Vec<Line>>);

pub(crate) const ROWS: &[Row] = &[
    ("latency", latency::start_then_wait),
    ("run", latency::run),
    ("floors", floors::measure),
    ("slow-disk", slow_disk::measure),
    ("throughput", throughput::command_line),
    ("sdk", throughput::sdk),
    ("durable", durable::measure),
    ("notice", notice::measure),
    ("foreground", foreground::measure),
    ("output", output::measure),
    ("sleeping", sleeping::measure),
    ("pending", pending::measure),
    ("recovery", recovery::markers),
    ("history", recovery::history),
    ("launch", launch::measure),
    ("syncs", syncs::measure),
    ("idle", idle::measure),
];
