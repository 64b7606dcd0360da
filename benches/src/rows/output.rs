//! A job that floods its log.

use std::{
    cell::Cell,
    fs::{self, File},
    io::{BufRead as _, BufReader},
    path::Path,
};

use anyhow::{Context as _, Result, ensure};

use crate::{
    process,
    queues::{Outlast, Queue as _},
    sample::{interleave, time},
    scratch,
    table::{
        Figure::{Bytes, BytesPerSecond},
        Line,
    },
};

const BYTES: usize = 500_000_000;
const SOURCE_BYTES: usize = 10_000_000;
const LINE_BYTES: usize = 100;
const ROUNDS: usize = 9;

pub(super) fn measure() -> Result<Vec<Line>> {
    // Lines of text from the page cache: a slower producer would hide the difference.
    let source = scratch::directory()?;
    let line = "x".repeat(LINE_BYTES - 1) + "\n";
    fs::write(source.path().join("text"), line.repeat(SOURCE_BYTES / LINE_BYTES))?;
    let script = format!("cat{}", " text".repeat(BYTES / SOURCE_BYTES));

    let peak = Cell::new(0.0);
    let logged = |cap| logged(source.path(), &script, cap, &peak);
    let mut piped = || piped(source.path(), &script);
    let [whole, capped, piped] =
        interleave(1, ROUNDS, [&mut || logged("1GB"), &mut || logged("64MiB"), &mut piped])?
            .map(|seconds| BytesPerSecond(BYTES as f64 / seconds.median()));

    let line = |work, ours, goal| {
        Line::new(work, ours)
            .beside("`cmd | cat > file`", piped)
            .ratio_at_least(goal)
            .method(format!("median of {ROUNDS}, from `start` until `wait` returns"))
    };
    Ok(vec![
        line("500 MB of output, all kept in the log", whole, 0.9),
        line("500 MB of output, under the default cap of 64 MiB", capped, 0.8),
        Line::new("the daemon's memory meanwhile", Bytes(peak.get()))
            .at_most(Bytes(50e6))
            .method("the highest peak RSS of those runs"),
    ])
}

fn logged(source: &Path, script: &str, cap: &str, peak: &Cell<f64>) -> Result<f64> {
    let outlast = Outlast::serve(scratch::directory()?)?;
    let source = source.to_str().context("the state directory's path is not UTF-8")?;
    let start = ["start", "--cwd", source, "--max-log", cap, "--", "sh", "-c", script];
    let seconds = time(|| outlast.wait(&outlast.run(&start)?))?;
    peak.set(peak.get().max(process::peak_resident_bytes(outlast.pid())?));
    let log = outlast.jobs()?.pop().and_then(|job| job.log_path).context("the job has no log")?;
    check(&log)?;
    Ok(seconds)
}

fn piped(source: &Path, script: &str) -> Result<f64> {
    let directory = scratch::directory()?;
    let file = directory.path().join("file");
    let mut shell = process::private("/bin/sh".as_ref(), source);
    shell.args(["-c", &format!("{script} | cat > \"$0\"")]).arg(&file);
    let seconds = time(|| process::output(&mut shell).map(drop))?;
    check(&file)?;
    Ok(seconds)
}

/// Every byte must be in the file, or counted by the line that marks a log's gap.
fn check(path: &Path) -> Result<()> {
    let mut bytes = usize::try_from(fs::metadata(path)?.len())?;
    if bytes < BYTES {
        let mut lines = BufReader::new(File::open(path)?).lines().map_while(Result::ok);
        let gap = lines.find(|line| line.starts_with("[outlast:")).context("output is missing")?;
        let dropped = gap.split_whitespace().find_map(|word| word.parse::<usize>().ok());
        // The line has a newline of its own on either side.
        bytes = bytes - (gap.len() + 2) + dropped.context("the gap has no size")?;
    }
    ensure!(bytes == BYTES, "{} accounts for {bytes} of {BYTES} bytes", path.display());
    Ok(())
}
