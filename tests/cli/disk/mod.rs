//! Power cuts and full disks, on real ext4 filesystems. Mounting needs root: run `tests/disk`.

mod full;
mod power;
mod volume;
