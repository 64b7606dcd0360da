//! Claims, lapses and readings, against an inbox that is a list.

use std::sync::Arc;

use super::{Effect::*, Holder::*, *};
use crate::{
    BatchBuilder, Ending, Job, Marker, Timestamp,
    internal::*,
    lifecycle::{Delivery, Detached},
};

const ANY: Selection = Selection::Due(Wanted::Any);
const WAKING: Selection = Selection::Due(Wanted::Waking);

fn id(job: u64) -> NoticeId {
    NoticeId::ending(JobId::from_random(job))
}

fn name() -> SessionId {
    "main".parse().unwrap()
}

/// A session with these unfinished jobs.
fn session(jobs: &[u64]) -> SessionState<u64> {
    let mut state = SessionState::new(vec![name()]);
    jobs.iter().for_each(|&job| state.open(JobId::from_random(job), job));
    state
}

fn completion(job: u64, is_background: bool) -> Completion {
    let job = Job::new(JobId::from_random(job), name(), "tool".into(), Timestamp::from_micros(0));
    let mut marker = Marker::from(Job { background: is_background, ..job });
    marker.detached = is_background.then_some(Detached::Deliberately);
    let ending = Arc::new(Ending::succeeded());
    Delivery { marker, ending, has_notice: true, has_marker: true }.complete(None)
}

fn notice(job: u64) -> Notice {
    completion(job, true).notice.unwrap()
}

fn end(state: &mut SessionState<u64>, completion: &Completion) -> Vec<Effect<u64>> {
    state.ending(completion);
    state.ended(completion, true)
}

/// A session whose foreground job 1 has ended, with its caller's claim under token 1.
fn about_to_tell() -> SessionState<u64> {
    let mut state = session(&[1]);
    state.claim(id(1), 1, Caller);
    assert_eq!(end(&mut state, &completion(1, false)), [WakeWaiters]);
    state
}

fn pass(mut reading: Reading, inbox: &[Notice]) -> Reading {
    let _ = inbox.iter().try_for_each(|notice| match reading.wants(notice.id) {
        true => reading.take(notice.clone()),
        false => std::ops::ControlFlow::Continue(()),
    });
    reading
}

/// What is offered, and whether more may come.
fn read(state: &SessionState<u64>, what: Selection, inbox: &[Notice]) -> (Vec<NoticeId>, bool) {
    let offer = state.finish_reading(pass(state.begin_reading(what), inbox)).unwrap();
    (offer.notices.iter().map(|notice| notice.id).collect(), offer.may_come)
}

#[test]
fn readers_are_woken_ahead_of_an_ending_that_nobody_has_claimed() {
    let mut state = session(&[1, 2]);
    state.claim(id(2), 1, Reader);
    assert_eq!(state.ending(&completion(1, true)), [WakeReaders]);
    assert_eq!(state.ending(&completion(2, true)), []);
}

#[test]
fn a_background_ending_is_announced_once_and_its_old_caller_withholds_nothing() {
    let (mut state, ended) = (session(&[1, 2]), completion(1, true));
    state.claim(id(1), 1, Caller);
    assert_eq!(end(&mut state, &ended), [Announce(notice(1)), WakeReaders]);
    assert_eq!(state.ended(&ended, false), []);
    assert_eq!(read(&state, ANY, &[notice(1)]), (vec![id(1)], true));
    assert_eq!(state.release(id(1), 1), []);
    assert_eq!(
        state.acknowledged(&[id(1)], vec![(name(), id(1))]),
        [Acknowledged(name(), id(1)), WakeWaiters]
    );
}

#[test]
fn a_task_keeps_its_claim_in_the_background() {
    let (mut state, mut ended) = (session(&[1]), completion(1, true));
    ended.ended.by_task = true;
    state.claim(id(1), 1, Caller);
    end(&mut state, &ended);
    assert_eq!(read(&state, ANY, &[notice(1)]), (vec![], true));
}

#[test]
fn a_job_is_told_when_its_last_caller_goes() {
    let mut state = session(&[1]);
    for (token, holder) in [(1, Caller), (2, Caller), (3, Reader)] {
        state.claim(id(1), token, holder);
    }
    assert_eq!(state.release(id(1), 1), []);
    assert_eq!(state.release(id(1), 2), [CallerLeft(1)]);
    assert_eq!(state.release(id(1), 3), [WakeReaders]);
}

#[test]
fn a_foreground_ending_is_hidden_until_its_claim_lapses() {
    let mut state = about_to_tell();
    assert!(state.is_hidden(id(1)));
    assert_eq!(read(&state, Selection::All, &[notice(1)]).0, []);
    assert_eq!(state.release(id(1), 1), [Announce(notice(1)), WakeReaders]);
    assert!(!state.is_hidden(id(1)));
    assert_eq!(read(&state, ANY, &[notice(1)]), (vec![id(1)], false));
}

#[test]
fn a_settled_ending_never_shows_although_its_removal_is_not_on_disk_yet() {
    let mut state = about_to_tell();
    assert!(state.settle(&[id(1)]));
    assert_eq!(state.release(id(1), 1), [WakeReaders]);
    assert!(state.is_hidden(id(1)));
    assert_eq!(read(&state, ANY, &[notice(1)]), (vec![], false));
    assert_eq!(state.acknowledged(&[id(1)], vec![(name(), id(1))]), [WakeWaiters]);
    assert!(!state.is_hidden(id(1)));
}

#[test]
fn a_notice_that_others_have_seen_is_not_settled_without_a_sync() {
    let mut state = about_to_tell();
    assert!(!state.settle(&[id(1), id(2)]));
    let removed = vec![(name(), id(1)), (name(), id(2))];
    let effects = state.acknowledged(&[id(1), id(2)], removed);
    assert_eq!(effects, [Acknowledged(name(), id(2)), WakeWaiters]);
    assert_eq!(state.release(id(1), 1), [WakeReaders]);
}

#[test]
fn a_waiter_is_not_told_never_while_a_claim_on_a_wanted_notice_may_lapse() {
    let mut state = session(&[]);
    state.claim(id(1), 1, Reader);
    assert_eq!(read(&state, WAKING, &[notice(1)]), (vec![], true));
    assert_eq!(read(&state, WAKING, &[Notice { wake: false, ..notice(1) }]), (vec![], false));
    assert_eq!(read(&state, WAKING, &[]), (vec![], false));
}

#[test]
fn quiet_notices_come_only_along_with_a_waking_one() {
    let (state, inbox) = (session(&[]), [Notice { wake: false, ..notice(1) }, notice(2)]);
    assert_eq!(read(&state, WAKING, &inbox[..1]).0, []);
    assert_eq!(read(&state, ANY, &inbox[..1]).0, [id(1)]);
    assert_eq!(read(&state, WAKING, &inbox).0, [id(1), id(2)]);
}

#[test]
fn a_waking_notice_behind_a_full_batch_makes_that_batch_due() {
    let text = "x".repeat(BatchBuilder::MAX_BYTES / 2);
    let quiet = |job| Notice { wake: false, text: text.clone(), ..notice(job) };
    let inbox = [quiet(1), quiet(2), notice(3)];
    assert_eq!(read(&session(&[]), WAKING, &inbox).0, [id(1)]);
    assert_eq!(read(&session(&[]), Selection::All, &inbox).0.len(), 3);
}

#[test]
fn what_a_task_tells_does_not_ride_on_other_replies() {
    let inbox = [Notice { by_task: true, ..notice(1) }, notice(2)];
    assert_eq!(read(&session(&[]), Selection::Untasked, &inbox).0, [id(2)]);
    assert_eq!(read(&session(&[]), ANY, &inbox).0, [id(1), id(2)]);
}

#[test]
fn a_stream_gets_each_notice_once_and_learns_which_are_gone() {
    let state = session(&[]);
    let reading = state.begin_reading(Selection::Unseen([id(1), id(2)].into()));
    let offer = state.finish_reading(pass(reading, &[notice(2), notice(3)])).unwrap();
    assert_eq!((offer.notices, offer.gone), (vec![notice(3)], [id(1)].into()));
}

#[test]
fn a_read_that_a_claim_overtakes_is_made_again() {
    let mut state = session(&[]);
    let reading = pass(state.begin_reading(ANY), &[notice(1)]);
    state.claim(id(1), 1, Reader);
    assert_eq!(state.finish_reading(reading), Err(ANY));
}

#[test]
fn a_linked_session_brings_its_names_jobs_and_claims() {
    let mut joined = about_to_tell();
    joined.open(JobId::from_random(2), 2);
    joined.claim(id(2), 2, Caller);
    end(&mut joined, &completion(2, false));
    assert!(joined.settle(&[id(2)]));
    joined.release(id(2), 2);
    joined.open(JobId::from_random(3), 3);

    let mut kept = SessionState::new(vec!["other".parse().unwrap()]);
    assert_eq!(kept.absorb(joined), [WakeReaders]);
    kept.absorb(session(&[]));
    assert_eq!(kept.names(), ["other".parse().unwrap(), name()]);
    assert_eq!(Vec::from_iter(kept.jobs()), [&3]);
    assert_eq!(read(&kept, Selection::All, &[notice(1), notice(2)]).0, []);
    assert_eq!(kept.release(id(1), 1), [Announce(notice(1)), WakeReaders]);
}
