//! Each race, as an order of events on a virtual clock.

use super::{Detached::*, Effect::*, *};
use crate::StopCause::{Cancel, IdleTimeout, Timeout};

struct Script {
    job: Lifecycle,
    now: Duration,
}

impl Script {
    #[track_caller]
    fn launch(plan: Plan, expected: &[Effect]) -> Self {
        let (job, effects) = Lifecycle::launch(plan, Duration::ZERO);
        assert_eq!(effects, expected);
        Self { job, now: Duration::ZERO }
    }

    fn foreground(clocks: Clocks) -> Self {
        Self::launch(Plan { clocks, ..Plan::default() }, &[Start])
    }

    fn background(self_governed: bool) -> Self {
        let plan = Plan { background: true, self_governed, ..Plan::default() };
        let mut script = Self::launch(plan, &[Record(Write::Launch)]);
        script.on(Event::Recorded(Write::Launch), &[Start]);
        script
    }

    fn at(&mut self, seconds: u64) -> &mut Self {
        self.now = Duration::from_secs(seconds);
        self
    }

    #[track_caller]
    fn on(&mut self, event: Event, expected: &[Effect]) -> &mut Self {
        assert_eq!(self.job.on(event, self.now), expected);
        self
    }
}

fn seconds(count: u64) -> Option<Duration> {
    Some(Duration::from_secs(count))
}

fn done() -> Event {
    Event::Finished(Ending::succeeded())
}

fn cancel() -> Event {
    Event::Stop(Cancel.into())
}

fn succeeded() -> [Effect; 1] {
    [Complete(Ending::succeeded())]
}

fn stopped(cause: StopCause, confirmed: bool) -> [Effect; 1] {
    [Complete(Ending::after_stop(cause, confirmed))]
}

#[test]
fn a_plain_foreground_call_never_touches_the_disk() {
    let mut script = Script::foreground(Clocks::default());
    script.on(done(), &succeeded());
    assert!(!script.job.has_marker());
}

#[test]
fn a_launch_that_cannot_be_recorded_never_starts() {
    Script::launch(Plan { background: true, ..Plan::default() }, &[Record(Write::Launch)])
        .on(Event::RecordFailed(Write::Launch), &[Refuse])
        .on(cancel(), &[]);
}

#[test]
fn a_job_cancelled_during_its_launch_never_starts() {
    Script::launch(Plan { background: true, ..Plan::default() }, &[Record(Write::Launch)])
        .on(cancel(), &[])
        .on(Event::Recorded(Write::Launch), &stopped(Cancel, true));
}

#[test]
fn nothing_is_written_behind_a_launch_that_may_yet_fail() {
    Script::launch(Plan { recorded: true, ..Plan::default() }, &[Record(Write::Launch)])
        .on(Event::Detach(Deliberately), &[])
        .on(Event::Recorded(Write::Launch), &[Start, Record(Write::Detach)]);
}

#[test]
fn a_caller_lost_while_nested_calls_wind_down_gets_a_notice() {
    let mut script =
        Script::launch(Plan { recorded: true, ..Plan::default() }, &[Record(Write::Launch)]);
    script
        .on(Event::Recorded(Write::Launch), &[Start])
        .on(Event::Adopted, &[])
        .on(done(), &[StopDescendants])
        .on(Event::Detach(CallerLost), &[])
        .on(Event::DescendantsGone, &succeeded());
    assert!(script.job.is_background());
}

#[test]
fn nothing_changes_an_ending() {
    let mut script = Script::background(false);
    script.on(done(), &succeeded());
    for late in [done(), cancel(), Event::Tick, Event::Keep, Event::Lost("late".into())] {
        script.on(late, &[]);
    }
}

#[test]
fn a_stop_is_recorded_before_it_is_signalled_and_drops_a_late_result() {
    Script::background(false)
        .on(cancel(), &[Record(Write::Stop)])
        .on(Event::Stop(Timeout.into()), &[])
        .on(Event::Recorded(Write::Stop), &[Signal(Cancel)])
        .on(done(), &stopped(Cancel, true));
}

#[test]
fn a_stop_goes_ahead_on_a_full_disk() {
    Script::background(false)
        .on(cancel(), &[Record(Write::Stop)])
        .on(Event::RecordFailed(Write::Stop), &[Signal(Cancel)]);
}

#[test]
fn self_governed_work_alone_orders_finish_and_cancel() {
    Script::background(true)
        .on(cancel(), &[Record(Write::Stop)])
        .on(Event::Recorded(Write::Stop), &[Signal(Cancel)])
        .at(60)
        .on(Event::Tick, &[])
        .on(done(), &succeeded());
}

#[test]
fn work_that_outlives_its_grace_ends_unconfirmed() {
    Script::foreground(Clocks { timeout: seconds(1), ..Clocks::default() })
        .at(1)
        .on(Event::Tick, &[Signal(Timeout)])
        .at(4)
        .on(Event::Tick, &stopped(Timeout, false))
        .on(done(), &[]);
}

#[test]
fn a_detach_takes_effect_once_it_is_on_disk() {
    let mut script = Script::foreground(Clocks::default());
    script
        .on(Event::Detach(Deliberately), &[Record(Write::Detach)])
        .on(Event::Detach(Deliberately), &[]);
    assert!(!script.job.is_background());
    script
        .on(Event::Recorded(Write::Detach), &[])
        .on(Event::Reattach, &[])
        .on(done(), &succeeded());
    assert!(script.job.is_background());
}

#[test]
fn an_ending_that_overtakes_a_detach_goes_to_the_waiter_unless_that_is_lost() {
    for (why, background) in [(Deliberately, false), (CallerLost, true)] {
        let mut script = Script::foreground(Clocks::default());
        script
            .on(Event::Detach(why), &[Record(Write::Detach)])
            .on(done(), &succeeded())
            .on(Event::Recorded(Write::Detach), &[]);
        assert_eq!((script.job.is_background(), script.job.has_marker()), (background, true));
    }
}

#[test]
fn a_detach_that_cannot_be_recorded_leaves_the_call_in_the_foreground() {
    let mut script = Script::foreground(Clocks::default());
    script
        .on(Event::Detach(Deliberately), &[Record(Write::Detach)])
        .on(Event::RecordFailed(Write::Detach), &[]);
    assert_eq!(script.job.detached(), None);
}

#[test]
fn a_lost_caller_can_come_back_for_its_call() {
    let (mut job, _) = Lifecycle::recover(Plan::default(), Some(CallerLost), None, Duration::ZERO);
    job.on(Event::Reattach, Duration::ZERO);
    assert!(!job.is_background());
}

#[test]
fn a_caller_that_comes_back_is_released_by_what_is_left_of_its_clock() {
    let clocks = Clocks { background_after: seconds(30), ..Clocks::default() };
    let plan = Plan { clocks, age: Duration::from_secs(20), ..Plan::default() };
    let (job, _) = Lifecycle::recover(plan, Some(CallerLost), None, Duration::ZERO);
    let mut script = Script { job, now: Duration::ZERO };
    script.at(60).on(Event::Tick, &[]).on(Event::Reattach, &[]);
    assert_eq!(script.job.next_deadline(), seconds(10));
    script.on(Event::Tick, &[Record(Write::Detach)]);
}

#[test]
fn a_lost_caller_cannot_take_back_a_call_that_was_detached_meanwhile() {
    let mut script =
        Script::launch(Plan { recorded: true, ..Plan::default() }, &[Record(Write::Launch)]);
    script
        .on(Event::Recorded(Write::Launch), &[Start])
        .on(Event::Detach(CallerLost), &[Record(Write::Detach)])
        .on(Event::Detach(Deliberately), &[Record(Write::Detach)])
        .on(Event::Recorded(Write::Detach), &[])
        .on(Event::Reattach, &[]);
    assert!(script.job.is_detaching(), "only the lost caller's detach is on disk");
    script.on(Event::Recorded(Write::Detach), &[]).on(Event::Reattach, &[]);
    assert!(script.job.is_background() && !script.job.is_detaching());
}

#[test]
fn nested_and_barred_calls_are_not_detached() {
    for plan in [
        Plan { nested: true, ..Plan::default() },
        Plan { foreground_only: true, ..Plan::default() },
    ] {
        Script::launch(plan, &[Start]).on(Event::Detach(Deliberately), &[]);
    }
}

#[test]
fn the_timeout_still_applies_after_the_clock_detaches() {
    Script::foreground(Clocks {
        timeout: seconds(5),
        background_after: seconds(2),
        idle_timeout: None,
    })
    .at(2)
    .on(Event::Tick, &[Record(Write::Detach)])
    .on(Event::Recorded(Write::Detach), &[])
    .at(5)
    .on(Event::Tick, &[Record(Write::Stop)]);
}

#[test]
fn activity_resets_the_idle_timeout_and_never_extends_the_timeout() {
    let clocks = Clocks { timeout: seconds(5), idle_timeout: seconds(3), background_after: None };
    let mut script = Script::foreground(clocks);
    script.at(2).on(Event::Activity, &[]).at(4).on(Event::Tick, &[]).on(Event::Activity, &[]);
    script.at(5).on(Event::Tick, &[Signal(Timeout)]);
    Script::foreground(clocks).at(3).on(Event::Tick, &[Signal(IdleTimeout)]);
}

#[test]
fn time_spent_waiting_on_people_does_not_count() {
    let mut script = Script::foreground(Clocks { timeout: seconds(5), ..Clocks::default() });
    script.at(1).on(Event::Pause, &[]).at(2).on(Event::Pause, &[]);
    script.at(50).on(Event::Resume, &[]).on(Event::Tick, &[]);
    assert_eq!(script.job.state(), JobState::Waiting);
    script.at(100).on(Event::Resume, &[]);
    assert_eq!(script.job.next_deadline(), seconds(104));
}

#[test]
fn a_waiting_job_can_be_cancelled_and_its_grace_runs() {
    Script::foreground(Clocks::default())
        .on(Event::Pause, &[])
        .on(cancel(), &[Signal(Cancel)])
        .at(3)
        .on(Event::Tick, &stopped(Cancel, false));
}

#[test]
fn an_ending_waits_for_the_nested_calls_to_go() {
    Script::foreground(Clocks::default())
        .on(Event::Adopted, &[])
        .on(done(), &[StopDescendants])
        .on(cancel(), &[])
        .on(Event::DescendantsGone, &succeeded());
}

#[test]
fn recovery_finishes_a_recorded_stop_without_claiming_to_have_seen_it() {
    let (mut job, effects) = Lifecycle::recover(
        Plan::default(),
        Some(Deliberately),
        Some(Cancel.into()),
        Duration::ZERO,
    );
    assert_eq!(effects, [Signal(Cancel), Start]);
    assert_eq!(job.on(Event::Lost("crash".into()), Duration::ZERO), stopped(Cancel, false));
}
