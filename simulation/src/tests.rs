use super::*;
use crate::promises::Promise::{self, *};

#[test]
fn the_promises_hold_in_histories_that_reach_every_ending_and_mishap() {
    let tally = search(0..3000, None).unwrap_or_else(|failure| panic!("{failure}"));
    let endings = ["succeeded", "failed", "timed_out", "cancelled", "interrupted"];
    let mishaps = ["crashes", "failed commits", "actor deaths", "repeated endings", "receipts"];
    for what in endings.into_iter().chain(mishaps) {
        assert!(tally.contains_key(what), "no history had {what}");
    }
}

#[track_caller]
fn caught(fault: Fault, promises: &[Promise]) {
    let Err(failure) = search(0..100_000, Some(fault)) else { panic!("{fault:?} was not caught") };
    assert!(promises.contains(&failure.broken.promise) && failure.steps.len() <= 16, "{failure}");
    let replayed = search(failure.seed..failure.seed + 1, Some(fault)).err();
    assert_eq!(replayed.map(|failure| failure.to_string()), Some(failure.to_string()));
    assert!(world::run(&failure.steps, None, &mut Tally::default()).is_ok(), "{failure}");
}

#[test]
fn an_observer_in_the_plugins_scope_is_caught() {
    caught(Fault::ObserverInPlugin, &[PluginsOwnNoJobs]);
}

#[test]
fn an_answer_before_the_commit_is_caught() {
    caught(Fault::AnswerBeforeCommit, &[DurableBeforeVisible]);
}

#[test]
fn an_ending_that_is_stored_again_is_caught() {
    caught(Fault::NoDeduplication, &[OneNotice]);
}

#[test]
fn lost_work_that_is_run_again_is_caught() {
    caught(Fault::RerunLostWork, &[NeverRunTwice]);
}

#[test]
fn an_unknown_exit_taken_for_success_is_caught() {
    caught(Fault::UnknownIsSuccess, &[Truth]);
}

#[test]
fn each_hasty_revival_is_caught() {
    caught(Fault::ReviveDuringEnding, &[OneEnding, OneNotice]);
    caught(Fault::ReviveForgetsDetach, &[OneNotice]);
    caught(Fault::ReviveBeforeMarker, &[DurableBeforeVisible]);
}

#[test]
fn an_ending_that_finds_no_marker_is_caught() {
    caught(Fault::EndWithoutMarker, &[DurableBeforeVisible]);
}
