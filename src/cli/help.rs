//! The examples that follow the options in `--help`.

pub(super) const MAIN: &str = "\
Examples:
  outlast run -- cargo test               as usual, but Ctrl-B detaches it
  outlast start --name build -- make      in the background
  outlast list                            what is running, and what has ended
  outlast logs --follow build
  outlast wait build                      its output and its exit code";

pub(super) const RUN: &str = "\
Ctrl-C, INT and TERM cancel the job. Ctrl-B, Ctrl-Z, HUP and `outlast detach`
move it to the background. With --pipe or --stdin, the job gets what you type
or pipe in. With --pty, the job uses your terminal, and gets Ctrl-C as a key.

Examples:
  outlast run --timeout 10m -- cargo test
  outlast run --background-after 30s -- 'make && make check'
  zcat words.gz | outlast run --pipe -- sort | head
  outlast run --pty -- python3";

pub(super) const START: &str = "\
Examples:
  outlast start --name tests --watch FAILED -- cargo test
  outlast start --name web --ready-port 8000 --wait-ready -- \\
      python3 -m http.server --bind 127.0.0.1 8000";

pub(super) const RESTART: &str = "\
The new job runs in the background, with your current environment. A job that
has already ended is simply started again.

Examples:
  outlast restart web --wait-ready";

pub(super) const CALL: &str = r#"Keys and signals cancel or detach the job, as with `outlast run`.

Examples:
  outlast call jobs '{"action": "list"}'
  outlast call shell '{"command": "make"}' --background-after 30s"#;

pub(super) const ANSWER: &str = r#"`outlast list` and `outlast show` print the open questions.

Examples:
  outlast answer build allow
  outlast answer signup '{"name": "outlast"}'"#;

pub(super) const WAIT: &str = "\
Examples:
  outlast wait                            the session's latest job
  outlast wait --any --timeout 5m build tests";

pub(super) const LOGS: &str = "\
Examples:
  outlast logs --follow web api           both, each line labelled
  outlast logs build --grep '(?i)error' --tail 20";

pub(super) const SEND: &str = "\
Examples:
  outlast start --name sorter --stdin -- sort
  outlast send sorter pear
  outlast send sorter apple --eof
  outlast send repl --key up --key enter
  outlast send repl --key ctrl-c";

pub(super) const ATTACH: &str = "\
Ctrl-B and Ctrl-Z disconnect, and leave the job running. Every other key goes
to the job. If the job ends, `attach` exits with the job's exit code.

Examples:
  outlast start --name repl --pty -- python3
  outlast attach repl";

pub(super) const STATUS: &str = "\
Examples:
  outlast status --line                   1 QUESTION, 1 FAILED, 2 running
  tmux set status-right '#(outlast status --line --all-sessions)'";

pub(super) const PRUNE: &str = "\
Unfinished jobs and unacknowledged notices are never removed.

Examples:
  outlast prune --max-age 1d
  outlast prune --max-size 100MiB";

pub(super) const SETUP: &str = "\
Examples:
  outlast setup opencode
  outlast setup claude --project --dry-run
  outlast setup codex --remove";

pub(super) const COMPLETIONS: &str = "\
Examples:
  source <(outlast completions bash)      in ~/.bashrc";
