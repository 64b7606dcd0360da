//! Hosts that are not on tokio: actix actors and plain threads.

use actix::{Actor, Context, Handler};
use futures::{StreamExt as _, channel::mpsc, executor::block_on};
use outlast::{
    JobState, Outcome, Shutdown, Spec, Work,
    messages::{Acknowledge, Cancel, Completed, Detach, Start, Subscribe},
};

use crate::harness::*;

struct Listener(mpsc::UnboundedSender<Completed>);

impl Actor for Listener {
    type Context = Context<Self>;
}

impl Handler<Completed> for Listener {
    type Result = ();

    fn handle(&mut self, completed: Completed, _: &mut Context<Self>) {
        self.0.unbounded_send(completed).unwrap();
    }
}

#[test]
fn an_actix_system_drives_a_job_by_messages_alone() {
    let place = Place::new();
    actix_rt::System::new().block_on(async {
        let (runtime, session) = place.open().await;
        let (sender, mut endings) = mpsc::unbounded();
        let listener = Listener(sender).start().recipient();
        runtime.recipient().send(Subscribe::new(listener)).await.unwrap();

        let work =
            Work::new(Spec::new("task"), async |cx| Ok(format!("{:?}", cx.stop_requested().await)));
        let start = Start::new(session.id().clone(), work);
        let job = runtime.recipient().send(start).await.unwrap().unwrap();
        let moved = runtime.recipient().send(Detach::job(job.id())).await.unwrap();
        assert_eq!(moved.unwrap(), [job.id()]);
        assert!(runtime.recipient().send(Cancel::job(job.id())).await.unwrap().unwrap());

        let completed = soon(endings.next()).await.unwrap();
        let notice = completed.notice().unwrap().clone();
        assert_eq!((notice.job, notice.state, notice.wake), (job.id(), JobState::Cancelled, false));
        let acknowledge = Acknowledge::new(session.id().clone(), [notice.id]);
        assert_eq!(session.inbox().await.unwrap(), [notice]);
        runtime.recipient().send(acknowledge).await.unwrap().unwrap();
        assert_eq!(session.inbox().await.unwrap(), []);
    });
}

#[test]
fn plain_threads_share_a_runtime_with_no_executor_of_their_own() {
    let place = Place::new();
    let runtime = block_on(place.builder().open()).unwrap();
    let converse = async |name: &'static str| {
        let session = runtime.session(name).unwrap();
        let job = session.spawn(background(), async move |_| Ok(name)).await.unwrap();
        assert!(matches!(job.await.unwrap(), Outcome::Detached(_)));
        let batch = session.notices().next().await.unwrap();
        assert_has(batch.text(), &format!("\n{name}\n"));
        batch.ack().await.unwrap();
    };
    std::thread::scope(|threads| {
        for name in ["one", "two", "three"] {
            threads.spawn(move || block_on(converse(name)));
        }
    });
    block_on(runtime.drain(Some(PATIENCE))).unwrap();
    block_on(runtime.shutdown(Shutdown::LeaveJobs)).unwrap();
}
