//! Bringing a job's results back beside its log.
//!
//! The far side is not trusted with this machine's files: only plain files and folders are written, and
//! only under the path that was asked for.

use std::{
    fs::{self, File},
    io::{self, Seek as _},
    path::{Component, Path, PathBuf},
};

use outlast_actors::{Context, text};
use tar::{Archive, EntryType};
use tokio::io::AsyncWriteExt as _;

use super::{link::Link, script::Script};

/// What Outlast itself keeps in a job's directory, or looks for there.
const OUR_FILES: [&str; 14] = [
    super::ADDRESS_FILE,
    super::mirror::FILE,
    "attach",
    "control",
    "exit.json",
    "holding",
    "lock",
    "options.json",
    "outlast-result.bin",
    "output.index",
    "output.log",
    "process.json",
    "screen.txt",
    "scrollback.log",
];

/// Returns the path without its `.` components, or the reason that it cannot be fetched.
pub(super) fn check(path: &str) -> Result<String, String> {
    let refuse = |why: &str| Err(format!("cannot fetch {path:?}: {why}"));
    let Some(plain) =
        relative_path(Path::new(path)).filter(|_| !path.starts_with("~/") && !path.contains('\0'))
    else {
        return refuse("give a path inside the job's directory, with no `..`");
    };
    match plain.iter().next().map(|first| first.to_string_lossy().to_lowercase()) {
        None => refuse("name a file or a folder"),
        Some(first) if OUR_FILES.contains(&&*first) => {
            refuse("Outlast keeps a file of that name beside the log. Put it in a folder")
        }
        Some(_) => Ok(plain.to_string_lossy().into()),
    }
}

/// The same path, if it is relative and only leads down.
fn relative_path(path: &Path) -> Option<PathBuf> {
    let steps = path.components().filter(|step| *step != Component::CurDir);
    steps.map(|step| matches!(step, Component::Normal(_)).then_some(step)).collect()
}

/// Fetches one path, and describes the outcome. An error means that the machine could not be
/// reached.
pub(super) async fn bring(link: &Link, cx: &Context, path: &str) -> Result<String, String> {
    let (ssh, _turn) = link.transfer().await?;
    let (shell, directory) = (link.open_shell(&ssh).await?, cx.directory());
    let failure = |why: String| Ok(format!("{path} was not fetched: {why}."));
    let mut archive = match tempfile::tempfile_in(&directory) {
        Ok(file) => tokio::fs::File::from_std(file),
        Err(cause) => return failure(cause.to_string()),
    };
    let request = Script::new(format!("pack {}", cx.id())).argument(path);
    if let Err(why) = shell.stream_to(&request, &mut archive).await? {
        return failure(why);
    }
    let _ = archive.flush().await;
    let (archive, wanted) = (archive.into_std().await, PathBuf::from(path));
    let target = text::one_line(&directory.join(path).to_string_lossy(), 4096);
    let unpacking = tokio::task::spawn_blocking(move || unpack(archive, &wanted, &directory));
    match unpacking.await.unwrap_or_else(|lost| Err(lost.into())) {
        Ok(0) => Ok(format!("Fetched {target}")),
        Ok(_) if !cx.directory().join(path).exists() => failure("it is a link or a device".into()),
        Ok(left) => Ok(format!("Fetched {target} without its links and devices ({left}).")),
        Err(cause) => failure(cause.to_string()),
    }
}

/// Gives how many entries were left out.
fn unpack(mut archive: File, wanted: &Path, directory: &Path) -> io::Result<usize> {
    archive.rewind()?;
    let within = |path: &Path| {
        relative_path(path).filter(|it| it.starts_with(wanted)).map(|it| directory.join(it))
    };
    let (mut archive, mut left_out) = (Archive::new(archive), 0);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (kind, original) =
            (entry.header().entry_type(), entry.link_name()?.and_then(|it| within(&it)));
        match (within(&entry.path()?), kind, original) {
            (Some(target), EntryType::Directory, _) => fs::create_dir_all(target)?,
            (Some(target), EntryType::Regular, _) => {
                fs::create_dir_all(target.parent().unwrap_or(directory))?;
                entry.unpack(target)?;
            }
            // A second name for a file that came earlier.
            (Some(target), EntryType::Link, Some(original)) if original != target => {
                fs::copy(original, target)?;
            }
            _ => left_out += 1,
        }
    }
    Ok(left_out)
}

#[cfg(test)]
mod tests {
    use tar::{Builder, Header};

    use super::*;

    #[test]
    fn an_archive_writes_only_plain_files_under_the_path_that_was_asked_for() {
        let root = tempfile::tempdir().unwrap();
        let directory = root.path().join("job");
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join("output.log"), "ours").unwrap();
        let mut archive = Builder::new(tempfile::tempfile().unwrap());
        for (name, kind, link) in [
            ("./out/up", EntryType::Symlink, "../.."),
            ("./out/up/through", EntryType::Regular, ""),
            ("./out/../../above", EntryType::Regular, ""),
            ("./output.log", EntryType::Regular, ""),
            ("./out/log", EntryType::Link, "./output.log"),
        ] {
            let mut header = Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_link_name_literal(link).unwrap();
            header.set_entry_type(kind);
            header.set_mode(0o644);
            header.set_size(0);
            header.set_cksum();
            archive.append(&header, io::empty()).unwrap();
        }
        assert_eq!(unpack(archive.into_inner().unwrap(), Path::new("out"), &directory).unwrap(), 4);
        assert!(
            !directory.join("out/up").is_symlink() && directory.join("out/up/through").is_file()
        );
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(directory.join("output.log")).unwrap(), "ours");
    }
}
