//! Giving a job its own copy of the working tree.

use std::{
    fs,
    hash::{DefaultHasher, Hash as _, Hasher as _},
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::Arc,
};

use outlast_actors::{JobId, text};

use super::{link::Link, script::Script};

/// What rsync exits with if a file was removed while it ran.
const FILE_VANISHED: i32 = 24;

/// A git working tree, and the directory in it where a job runs.
pub(super) struct Tree {
    root: PathBuf,
    pub(super) inner: PathBuf,
}

impl Tree {
    pub(super) fn around(directory: &Path) -> Result<Self, String> {
        let shown = directory.display();
        let refuse =
            |why| format!("this remote runs jobs in a copy of the working tree, and {why}");
        let directory = directory
            .canonicalize()
            .map_err(|cause| refuse(format!("{shown} is not here: {cause}")))?;
        let root = directory.ancestors().find(|it| it.join(".git").exists());
        let root = root.ok_or_else(|| refuse(format!("{shown} is in no git repository")))?;
        let inner = directory.components().skip(root.components().count()).collect();
        Ok(Self { root: root.into(), inner })
    }

    pub(super) fn directory(&self) -> PathBuf {
        self.root.components().chain(self.inner.components()).collect()
    }

    /// Sends the tree to the job's directory. Files that the latest copy there already has are
    /// copied from that copy. They are not hard-linked, because one job could then change another's
    /// files.
    pub(super) async fn send(&self, link: &Arc<Link>, job: JobId) -> Result<(), String> {
        let root = self.root.clone();
        let listing = tokio::task::spawn_blocking(move || list(&root, Path::new("")));
        let mut files = listing.await.map_err(|lost| lost.to_string())??;
        // Send the job's working directory even if git ignores it. The root is not listed, because
        // rsync would then send all of its entries.
        files.extend(self.inner.file_name().map(|_| Path::new(".").join(&self.inner)));

        let mut project = DefaultHasher::new();
        self.root.hash(&mut project);
        let prepare = format!("need rsync && prepare_copy {job} {:x}", project.finish());
        let places = link.ask(Script::new(prepare)).await?.text()?;
        let mut places = places.lines();
        let (target, latest) = (places.next().unwrap_or_default(), places.next());

        let (ssh, _turn) = link.transfer().await?;
        let write = |suffix: &str, bytes: Vec<u8>| {
            let path = ssh.scratch.path().join(format!("{job}.{suffix}"));
            fs::write(&path, bytes).map_err(|cause| cause.to_string())?;
            Ok::<_, String>(scopeguard::guard(path, |path| drop(fs::remove_file(path))))
        };
        let names: Vec<_> = files.iter().map(|file| file.as_os_str().as_encoded_bytes()).collect();
        let names = write("files", names.join(&0))?;
        let mut rsync = ssh.command("rsync");
        // Sizes and times miss an edit within a second. With `-s` no path passes through a shell.
        rsync.args(["-s", "--links", "--perms", "--times", "--checksum", "--from0"]);
        rsync.arg(format!("--files-from={}", names.display()));
        rsync.args(latest.map(|latest| format!("--copy-dest={latest}")));
        let relay = ssh.words(false).map(|words| write("sh", relay(words).0)).transpose()?;
        rsync.args(relay.iter().map(|relay| format!("--rsh=sh {}", relay.display())));
        let host = if relay.is_some() { "far:" } else { "" };
        rsync.arg(self.root.join("")).arg(format!("{host}{target}/"));
        let output = rsync.output().await.map_err(|cause| format!("cannot run rsync: {cause}"))?;
        match output.status.code() {
            Some(0 | FILE_VANISHED) => Ok(()),
            _ => Err(complaint(&output)),
        }
    }
}

/// The script that rsync runs in place of ssh. It drops rsync's host name, and whatever the login
/// prints.
fn relay(ssh: Vec<String>) -> Script {
    Script::new("shift;").arguments(ssh).code(
        " \"echo; echo outlast-begins; $*\" |
         { while read -r line && [ \"$line\" != outlast-begins ]; do :; done; exec cat; }",
    )
}

/// What git tracks or does not ignore in the repository at `prefix`, and in those inside it.
fn list(root: &Path, prefix: &Path) -> Result<Vec<PathBuf>, String> {
    let mut git = Command::new("git");
    // The host may have been started from a git hook, whose repository is another.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.args(["-c", "core.fsmonitor=false", "ls-files", "-z", "-co", "--exclude-standard"]);
    let output = git.current_dir(root.join(prefix)).output();
    let output = output.map_err(|cause| format!("cannot run git: {cause}"))?;
    if !output.status.success() {
        return Err(complaint(&output));
    }
    let mut files = Vec::new();
    for name in output.stdout.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        let path = prefix.join(outlast_system::files::os_string(name.into()));
        match root.join(&path).symlink_metadata() {
            Ok(found) if found.is_dir() && root.join(&path).join(".git").exists() => {
                files.extend(list(root, &path)?);
            }
            // rsync would take a name that starts with `#` or `;` for a comment.
            Ok(_) => files.push(Path::new(".").join(path)),
            // It is tracked, and was deleted.
            Err(_) => {}
        }
    }
    Ok(files)
}

fn complaint(output: &Output) -> String {
    text::one_line(&text::clean(&output.stderr), 600)
}
