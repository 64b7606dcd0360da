//! The program that the tests run as a job, so that they need no shell. Its arguments are steps, as in
//! `test-job print hello await go exit 3`. The files that it names are in its directory.

use std::{
    env,
    fs::{self, File},
    io::{self, BufWriter, IsTerminal as _, Write as _},
    path::Path,
    process::{self, Command},
    thread,
    time::{Duration, Instant},
};

use outlast_platform_tests::{join_terminal, parent_id, set_apart};
use serde_json::json;

/// How long a process lives on if its test has failed to end it.
const LIFETIME: Duration = Duration::from_secs(300);

fn main() -> io::Result<()> {
    perform(env::args().skip(1).collect())
}

fn perform(words: Vec<String>) -> io::Result<()> {
    let mut words = words.into_iter();
    let mut locks = Vec::new();
    while let Some(step) = words.next() {
        let mut word = || words.next().unwrap_or_else(|| panic!("`{step}` needs another word"));
        match step.as_str() {
            "print" => println!("{}", word()),
            "complain" => eprintln!("{}", word()),
            "count" => count(word().parse().expect("a count"))?,
            "exit" => process::exit(word().parse().expect("an exit code")),
            "await" => await_file(&word()),
            "mark" => writeln!(File::options().create(true).append(true).open(word())?, "ran")?,
            "read" => read_line()?,
            "terminal" => {
                join_terminal();
                println!("terminal: {}", io::stdin().is_terminal() && io::stdout().is_terminal());
            }
            "variable" => println!("{}", json!(env::var(word()).ok())),
            "directory" => println!("{}", json!(env::current_dir()?)),
            "arguments" => println!("{}", json!(Vec::from_iter(words.by_ref()))),
            "live" => locks.push(live(&word())?),
            "child" => start_child(&word(), |command| command)?,
            "child-apart" => start_child(&word(), set_apart)?,
            "orphan" => assert!(another(&["child", &word()])?.status()?.success()),
            // With this step, it can stand in for the shell.
            "-c" => perform(word().split(' ').map(String::from).collect())?,
            _ => panic!("there is no step `{step}`"),
        }
    }
    Ok(())
}

fn count(lines: u32) -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    (1..=lines).try_for_each(|line| writeln!(stdout, "{line}"))?;
    stdout.flush()
}

fn read_line() -> io::Result<()> {
    match io::stdin().lines().next().transpose()? {
        Some(line) => println!("read {line}"),
        None => println!("no more input"),
    }
    Ok(())
}

fn await_file(name: &str) {
    let began = Instant::now();
    while !Path::new(name).exists() {
        assert!(began.elapsed() < LIFETIME, "`{name}` never came");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Locks `NAME.lock` for as long as this process lives, and then puts its parent's id in `NAME`.
fn live(name: &str) -> io::Result<File> {
    let lock = File::create(format!("{name}.lock"))?;
    lock.lock()?;
    let draft = format!("{name}.draft");
    fs::write(&draft, parent_id().to_string())?;
    fs::rename(draft, name)?;
    Ok(lock)
}

/// Starts a process that shares this one's output and never ends, and waits until it lives.
fn start_child(name: &str, prepare: fn(&mut Command) -> &mut Command) -> io::Result<()> {
    prepare(&mut another(&["live", name, "await", "never"])?).spawn()?;
    await_file(name);
    Ok(())
}

fn another(steps: &[&str]) -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(steps);
    Ok(command)
}
