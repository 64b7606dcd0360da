//! Reading the commonest command lines, which have no options, without preparing a parser. That
//! would take an eighth of such a verb's time.

use std::{env, ffi::OsString};

use super::{Cli, Verb, options::JobOptions, run::Run, shim::Shim, start::Start, wait::Wait};

/// Reads `run -- CMD…`, `start -- CMD…`, `shim -- ARG…` and `wait ID…` just as the parser would.
/// Anything else gives `None`, and so does whatever the parser would refuse.
pub(super) fn parse(arguments: &[OsString]) -> Option<Cli> {
    let (verb, words) = arguments.get(1..)?.split_first()?;
    let command = words.strip_prefix(&["--".into()]).filter(|command| !command.is_empty());
    let text = |words: &[OsString]| -> Option<Vec<String>> {
        words.iter().map(|word| word.to_str().map(String::from)).collect()
    };
    let verb = match verb.to_str()? {
        "run" => Verb::Run(Run::of(JobOptions::of(command?))),
        "start" => Verb::Start(Start::of(JobOptions::of(command?))),
        "shim" => Verb::Shim(Shim { arguments: text(command?)? }),
        "wait" => Verb::Wait(Wait::of(
            text(words).filter(|jobs| !jobs.iter().any(|job| job.starts_with('-')))?,
        )),
        _ => return None,
    };
    let dir = match env::var_os(super::DIRECTORY_VARIABLE) {
        Some(path) if path.is_empty() => return None,
        path => path.map(Into::into),
    };
    let session = match env::var_os(super::SESSION_VARIABLE) {
        Some(name) => Some(name.to_str()?.parse().ok()?),
        None => None,
    };
    Some(Cli { dir, session, json: false, verb })
}

#[cfg(test)]
mod tests {
    use clap::Parser as _;

    use super::*;

    fn shown(Cli { dir, session, json, verb }: Cli) -> String {
        let verb = match verb {
            Verb::Run(verb) => format!("{verb:?}"),
            Verb::Start(verb) => format!("{verb:?}"),
            Verb::Shim(verb) => format!("{verb:?}"),
            Verb::Wait(verb) => format!("{verb:?}"),
            _ => "another verb".into(),
        };
        format!("{dir:?} {session:?} {json} {verb}")
    }

    #[test]
    fn a_line_that_is_read_here_means_the_same_to_the_parser() {
        let words = ["--", "x", "", "-", "--json", "-h", "help"].map(Some);
        let word = |number: usize| words.get(number % 8).copied().flatten();
        for verb in ["run", "start", "shim", "wait", "show"] {
            let mut read = 0;
            // Every ending of up to three words.
            for number in 0..8 * 8 * 8 {
                let ending = [number, number / 8, number / 64].into_iter().filter_map(word);
                let line: Vec<_> =
                    ["outlast", verb].into_iter().chain(ending).map(Into::into).collect();
                if let Some(cli) = parse(&line) {
                    let parsed = Cli::try_parse_from(&line).ok();
                    assert_eq!(Some(shown(cli)), parsed.map(shown), "{line:?}");
                    read += 1;
                }
            }
            assert_eq!(read > 0, verb != "show", "{verb}");
        }
    }
}
