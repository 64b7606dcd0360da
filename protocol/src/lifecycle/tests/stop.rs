//! Stops, their deadlines, and the one ending.

use super::*;

#[test]
fn nothing_changes_an_ending() {
    let mut script = Script::running(plan(&[background, five_second_timeout]));
    script.on(done(), "drop, succeeded with notice").at(60);
    for late in [done(), cancel(), Tick, Lost("late".into()), Detach(()), DescendantsGone] {
        script.on(late, "");
    }
}

#[test]
fn a_stop_is_recorded_before_it_is_signalled_and_drops_a_late_result() {
    let mut script = Script::running(plan(&[background]));
    script.on(cancel(), "record Stop").on(Stop(StopCause::Timeout.into()), "");
    assert_eq!(script.job.job().state, JobState::Stopping);
    script.written("signal Cancel").on(done(), "drop, cancelled with notice");
}

#[test]
fn a_stop_goes_ahead_on_a_full_disk() {
    Script::running(plan(&[background])).on(cancel(), "record Stop").not_written("signal Cancel");
}

#[test]
fn work_that_decides_its_ending_alone_orders_finish_and_cancel() {
    Script::running(plan(&[kept]))
        .on(cancel(), "record Stop")
        .written("signal Cancel")
        .on(done(), "drop, succeeded");
}

#[test]
fn every_stop_has_a_deadline_unless_the_work_asks_for_none() {
    let stopping = |decides_ending, stop_deadline| {
        let governance = Governance { decides_ending, stop_deadline, ..Governance::default() };
        let mut script = Script::running(Plan { governance, ..plan(&[]) });
        script.on(cancel(), "signal Cancel");
        script
    };
    stopping(false, None).rings_at(3000, "drop, cancelled unconfirmed").on(done(), "");
    stopping(true, None).rings_at(10_000, "drop, cancelled unconfirmed");
    stopping(true, seconds(7)).rings_at(7000, "drop, cancelled unconfirmed");
    assert_eq!(stopping(true, seconds(0)).job.next_deadline(), None);
}

#[test]
fn a_second_stop_does_not_put_the_deadline_off() {
    Script::running(plan(&[]))
        .on(cancel(), "signal Cancel")
        .at(2)
        .on(cancel(), "")
        .rings_at(3000, "drop, cancelled unconfirmed");
}

#[test]
fn a_stop_that_the_work_did_not_see_through_is_not_confirmed() {
    let cases = [
        (Finished(Ending::abandoned(Cancel)), "drop, cancelled unconfirmed"),
        (Lost("gone".into()), "drop, cancelled unconfirmed"),
        (Finished(Ending::never_started("no")), "drop, cancelled unstarted"),
    ];
    for (last_word, expected) in cases {
        Script::running(plan(&[])).on(cancel(), "signal Cancel").on(last_word, expected);
    }
}

#[test]
fn lost_work_is_interrupted() {
    Script::running(plan(&[])).on(Lost("gone".into()), "drop, interrupted");
}

#[test]
fn an_ending_waits_for_the_nested_calls_to_go() {
    Script::running(plan(&[]))
        .on(adopt(), "reply true")
        .on(done(), "drop, stop descendants")
        .on(cancel(), "")
        .on(adopt(), "")
        .on(DescendantsGone, "succeeded");
}

#[test]
fn a_wait_on_another_machine_is_no_proof_that_nothing_ran() {
    let mut script = Script::running(plan(&[background]));
    script.on(Event::Update(Update::WaitsElsewhere("Slurm".into())), "");
    assert_eq!(script.job.job().state, JobState::Waiting);
    assert!(!script.job.marker().is_held());
    script.on(Event::Verdict(crate::waiting::Verdict::Run), "");
}
