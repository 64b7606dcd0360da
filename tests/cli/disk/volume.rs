//! A small filesystem in an image file, which a test can fill or cut the power to.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write as _},
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;

use crate::harness::until;

/// Dropping it unmounts it, and that frees its loop device.
pub(super) struct Volume(TempDir);

impl Volume {
    pub(super) fn new(mebibytes: u64) -> Self {
        let place = TempDir::new().unwrap();
        let image = place.path().join("image");
        File::create(&image).unwrap().set_len(mebibytes << 20).unwrap();
        // Nothing is reserved for root, and nothing is left for the kernel to write later.
        let options = "-q -b 4096 -m 0 -E lazy_itable_init=0,lazy_journal_init=0";
        must(Command::new("mkfs.ext4").args(options.split(' ')).arg(image));
        Self::mount(place)
    }

    fn mount(place: TempDir) -> Self {
        fs::create_dir(place.path().join("mount")).unwrap();
        // The journal's own timer would save what the program forgot to sync.
        let args = ["-o", "loop,commit=600", "image", "mount"];
        must(Command::new("mount").args(args).current_dir(&place));
        Self(place)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("mount").join(name)
    }

    /// The filesystem as the next boot finds it: what reached the device, without the page cache.
    pub(super) fn cut_power(self) -> Self {
        let place = TempDir::new().unwrap();
        let images = [&self.0, &place].map(|place| place.path().join("image"));
        // A copy is of one instant only if the kernel wrote nothing meanwhile.
        until("the image is at rest", || {
            must(Command::new("cp").arg("--sparse=always").args(&images));
            Command::new("cmp").arg("-s").args(&images).status().unwrap().success()
        });
        Self::mount(place)
    }

    /// Takes all the space but for `spare` bytes.
    pub(super) fn fill(&self, spare: u64) {
        let filler = File::options().create(true).append(true).open(self.path("filler"));
        let mut filler = filler.unwrap();
        // ext4 holds blocks back for writes in flight, and returns them once those are synced.
        for size in [1 << 20, 4096, 4096] {
            let block = vec![1; size];
            let error = std::iter::repeat_with(|| filler.write_all(&block)).find_map(Result::err);
            assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
            rustix::fs::syncfs(&filler).unwrap();
        }
        filler.set_len(filler.metadata().unwrap().len().saturating_sub(spare)).unwrap();
        filler.sync_all().unwrap();
    }

    pub(super) fn free(&self) {
        fs::remove_file(self.path("filler")).unwrap();
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        // Lazily, since a keeper may take a moment longer to exit.
        let _ = Command::new("umount").arg("--lazy").arg(self.path("")).status();
    }
}

#[track_caller]
fn must(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
