//! Running other programs, and reading what `/proc` says of them.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context as _, Result, ensure};

use crate::sample::until;

/// The absolute path of a program, so that no side pays for a search of `PATH`.
pub(crate) fn find(program: &str) -> Result<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
        .with_context(|| format!("{program} is not on PATH; benches/run installs it"))
}

/// A command that lives in `home`, and can find none of the user's config, state or daemons.
pub(crate) fn private(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(private_variables(home)).current_dir(home).stdin(Stdio::null());
    command
}

/// The whole environment of a [`private`] command.
pub(crate) fn private_variables(home: &Path) -> [(&str, &Path); 4] {
    let path = Path::new("/usr/bin:/bin");
    [("PATH", path), ("HOME", home), ("TMPDIR", home), ("XDG_RUNTIME_DIR", home)]
}

/// Runs a command that must succeed, and gives what it printed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = PathBuf::from(command.get_program());
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(
        output.status.success(),
        "{} ended with {}: {}",
        program.display(),
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

/// A daemon that is killed when dropped, if it is still there.
pub(crate) struct Server(Child);

impl Server {
    /// Starts `serve`, and waits until `ask` succeeds.
    pub(crate) fn start(serve: &mut Command, ask: &mut Command) -> Result<Self> {
        let log = tempfile::NamedTempFile::new()?;
        let mut server = Self(serve.stdout(Stdio::null()).stderr(log.reopen()?).spawn()?);
        until("the daemon answers", || {
            let is_alive = server.0.try_wait()?.is_none();
            ensure!(is_alive, "the daemon exited: {}", fs::read_to_string(&log)?);
            Ok(output(ask).is_ok())
        })?;
        Ok(server)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) fn resident_bytes(pid: u32) -> Result<f64> {
    bytes(pid, "smaps_rollup", "Rss")
}

pub(crate) fn peak_resident_bytes(pid: u32) -> Result<f64> {
    bytes(pid, "status", "VmHWM")
}

/// PSS: each page is divided among the processes that share it.
pub(crate) fn proportional_bytes(pid: u32) -> Result<f64> {
    bytes(pid, "smaps_rollup", "Pss")
}

/// How often each thread of these processes has left a core.
pub(crate) fn context_switches(pids: &[u32]) -> Result<BTreeMap<PathBuf, u64>> {
    let mut threads = BTreeMap::new();
    for pid in pids {
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            let path = thread?.path().join("status");
            let status = fs::read_to_string(&path)?;
            let switches = number(&status, "voluntary_ctxt_switches")?
                + number(&status, "nonvoluntary_ctxt_switches")?;
            threads.insert(path, switches);
        }
    }
    Ok(threads)
}

fn bytes(pid: u32, file: &str, name: &str) -> Result<f64> {
    let path = format!("/proc/{pid}/{file}");
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    Ok(number(&text, name)? as f64 * 1024.0)
}

fn number(text: &str, name: &str) -> Result<u64> {
    let value = field(text, name).with_context(|| format!("/proc gives no {name}"))?;
    Ok(value.trim_end_matches(" kB").parse()?)
}

/// The value on the first `name: value` line.
pub(crate) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}
