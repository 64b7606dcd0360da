//! Reading the command line, and pointing to the right verb when it is wrong.

use std::ffi::OsString;

use clap::{
    CommandFactory as _, Parser as _,
    error::{ContextKind, ContextValue, ErrorKind},
};

use super::{Cli, Exit, Output, plain};

/// What other programs call our verbs.
const SYNONYMS: [(&[&str], &str); 7] = [
    (&["ls", "ps", "jobs"], "list"),
    (&["kill", "abort"], "cancel"),
    (&["rerun", "retry"], "restart"),
    (&["log", "tail", "grep"], "logs"),
    (&["info", "inspect"], "show"),
    (&["add", "bg"], "start"),
    (&["fg"], "attach"),
];

/// These verbs stop or remove something, so they are never suggested just for a similar spelling.
const DESTRUCTIVE: [&str; 4] = ["cancel", "prune", "restart", "stop"];

/// Parses the command line. For `--help` or a usage error, this prints the text and returns the
/// exit code as its error.
pub(super) fn parse(arguments: Vec<OsString>) -> Result<Cli, Exit> {
    if let Some(cli) = plain::parse(&arguments) {
        return Ok(cli);
    }
    let mut error = match Cli::try_parse_from(&arguments) {
        Ok(cli) => return Ok(cli),
        Err(error) => error,
    };
    if error.kind() == ErrorKind::InvalidSubcommand {
        suggest_verb(&mut error);
    }
    let json = arguments.iter().take_while(|word| *word != "--").any(|word| word == "--json");
    if json && error.use_stderr() {
        Output { json }.failure("usage", error.render().to_string().trim_start_matches("error: "));
    } else {
        let _ = error.print();
    }
    Err(if error.use_stderr() { Exit::USAGE } else { Exit::OK })
}

fn suggest_verb(error: &mut clap::Error) {
    let Some(ContextValue::String(typed)) = error.get(ContextKind::InvalidSubcommand) else {
        return;
    };
    let command = Cli::command();
    let is_listed = |verb: &str| command.find_subcommand(verb).is_some_and(|it| !it.is_hide_set());
    let synonym = SYNONYMS.iter().find(|(words, _)| words.contains(&typed.as_str()));
    let meant = synonym.map(|&(_, verb)| verb).filter(|verb| is_listed(verb));
    error.remove(ContextKind::Suggested);
    match (meant, error.remove(ContextKind::SuggestedSubcommand)) {
        (Some(verb), _) => {
            let tip = format!("use `outlast {verb}`").into();
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
        }
        (None, Some(ContextValue::Strings(mut alike))) => {
            alike.retain(|verb| is_listed(verb) && !DESTRUCTIVE.contains(&verb.as_str()));
            if !alike.is_empty() {
                error.insert(ContextKind::SuggestedSubcommand, ContextValue::Strings(alike));
            }
        }
        (None, _) => {}
    }
}
