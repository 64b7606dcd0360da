//! Making one slow request for each of several jobs, all at once. One job needs no thread.

use std::{
    collections::VecDeque,
    io, panic,
    sync::mpsc::channel,
    thread::{self, JoinHandle},
};

use anyhow::{Context as _, Result};

/// The most requests that [`in_order`] has open at once. Each takes a file descriptor.
const AT_ONCE: usize = 200;
const STACK_BYTES: usize = 512 << 10;

/// The answers, in the order of the requests. If no thread can be started for a request, the
/// calling thread makes it when its turn comes.
pub(super) fn in_order<T, F>(requests: Vec<F>) -> impl Iterator<Item = T>
where
    T: Send + 'static,
    F: FnOnce() -> T + Clone + Send + 'static,
{
    let mut ahead: VecDeque<Option<JoinHandle<T>>> = VecDeque::from([None]);
    (0..requests.len()).map(move |turn| {
        let more = requests.iter().skip(turn + ahead.len()).take(AT_ONCE - ahead.len());
        ahead.extend(more.map(|request| spawn(request.clone()).ok()));
        match ahead.pop_front().flatten() {
            Some(thread) => thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
            None => requests[turn].clone()(),
        }
    })
}

/// The answers, as they come.
pub(super) fn as_they_come<T, F>(requests: Vec<F>) -> Result<impl Iterator<Item = T>>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    let (sender, answers) = channel();
    for request in requests {
        let sender = sender.clone();
        spawn(move || drop(sender.send(request()))).context("cannot start a thread")?;
    }
    Ok(answers.into_iter())
}

fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().stack_size(STACK_BYTES).spawn(work)
}
