//! What the endings of local and remote shell jobs have in common.

use outlast_actors::Ending;

/// Why a job never started, if its host died during the launch.
pub(crate) const CUT_SHORT: &str = "its launch was cut short";

/// Marks an ending as that of a job whose command never ran.
pub(crate) fn never_ran(mut ending: Ending) -> Ending {
    ending.never_ran = true;
    ending
}

pub(crate) fn killed_by(signal: i32) -> Ending {
    let name = outlast_system::signals::name(signal).unwrap_or("a signal");
    Ending::failed(format!("it was killed by {name} ({signal})"))
}

/// Adds `problem` after the error that the ending already has, if any.
pub(crate) fn add_error(ending: &mut Ending, problem: &str) {
    ending.error = Some(match ending.error.take() {
        Some(error) => format!("{error}; {problem}"),
        None => problem.into(),
    });
}
