//! How a foreground call connects directly to its job's keeper.
//!
//! Before the launch, the call makes an offer: connections whose far ends the keeper inherits. The
//! keeper then has the call's orders before the job starts. If no keeper takes the offer, the call
//! connects to the socket in the job's directory instead.

use std::{
    sync::{Arc, OnceLock},
    thread::sleep,
    time::Duration,
};

use outlast_client::Client;
use outlast_plugins::shell::attachment::{Attachment, KeeperMessage, Order};
use outlast_protocol::JobId;
use outlast_system::{CAN, transport::Stream};
use parking_lot::Mutex;

/// How often to check whether the job has started under a keeper that did not inherit the offer.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The connection to a keeper, and the offer that comes before it.
#[derive(Default)]
pub(super) struct Link {
    orders: Vec<Order>,
    offer: Mutex<Option<Attachment>>,
    far_ends: Mutex<Option<Arc<[Stream; 2]>>>,
    found: OnceLock<Option<Keeper>>,
}

/// A keeper that has said hello.
pub(super) struct Keeper {
    pub(super) attachment: Attachment,
    pub(super) has_terminal: bool,
    /// Whether the keeper took the offer, and so had the orders before it started the job.
    pub(super) was_offered: bool,
}

impl Link {
    /// A link whose keeper will be given these orders.
    pub(super) fn offer(orders: Vec<Order>) -> Self {
        let offer = CAN.lend_keepers.then(Attachment::offer).and_then(Result::ok);
        let offer = offer.filter(|(ours, _)| give(ours, &orders));
        let (offer, far_ends) = offer.map(|(ours, far)| (ours, Arc::new(far))).unzip();
        Self { orders, offer: offer.into(), far_ends: far_ends.into(), found: OnceLock::new() }
    }

    /// Runs the launch with a client that hands the offer's far ends to the job's keeper. This
    /// process then closes its own copies, so the connections end when the keeper exits.
    pub(super) fn launch<T>(&self, client: &Client, launch: impl FnOnce(&Client) -> T) -> T {
        let far_ends = self.far_ends.lock().take();
        match far_ends {
            Some(far_ends) => launch(&client.handing_over(&far_ends)),
            None => launch(client),
        }
    }

    /// The keeper, if it has been found already.
    pub(super) fn found(&self) -> Option<&Keeper> {
        self.found.get()?.as_ref()
    }

    /// Finds the keeper, waiting until the job has started or `is_over`. Returns `None` if the job
    /// has ended or its keeper is from the first release. The caller must then go through the
    /// daemon.
    pub(super) fn keeper(
        &self,
        client: &Client,
        job: JobId,
        is_over: impl Fn() -> bool,
    ) -> Option<&Keeper> {
        let find = || {
            let offer = self.offer.lock().take();
            let directory = client.home().job_directory(job);
            let has_answer = |patience| match &offer {
                Some(offer) => offer.is_ready_within(patience),
                None => {
                    sleep(patience / 20);
                    false
                }
            };
            // A repeated key gives an existing job, whose keeper never got this offer and will not
            // answer it. So the job's directory is checked too.
            let has_started = || Attachment::has_started(&directory);
            while !(has_started() || is_over() || has_answer(POLL_INTERVAL)) {}
            let offered = has_answer(Duration::ZERO).then(|| greet(offer?, true));
            offered.flatten().or_else(|| Keeper::connect(client, job, &self.orders))
        };
        self.found.get_or_init(find).as_ref()
    }
}

impl Keeper {
    /// Connects to the keeper of a job that has started.
    pub(super) fn connect(client: &Client, job: JobId, orders: &[Order]) -> Option<Self> {
        let attachment = Attachment::connect(&client.home().job_directory(job)).ok()?;
        greet(attachment, false).filter(|keeper| give(&keeper.attachment, orders))
    }
}

fn greet(attachment: Attachment, was_offered: bool) -> Option<Keeper> {
    let Ok(KeeperMessage::Hello { has_terminal }) = attachment.read() else { return None };
    Some(Keeper { attachment, has_terminal, was_offered })
}

fn give(attachment: &Attachment, orders: &[Order]) -> bool {
    orders.iter().all(|order| attachment.order(order).is_ok())
}
