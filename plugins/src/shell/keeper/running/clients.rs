//! What the keeper does for the clients that are attached to it.

use std::time::Instant;

use outlast_system::{
    job::Wakeups,
    transport::{Stream, Watch, linger, poll},
};

use super::RunningJob;
use crate::shell::{
    attachment::Order,
    keeper::{client::Client, output::Output, spawn::Streams},
};

/// Greets the client that launched the job, and sets up `streams` as it asks. Its orders are
/// returned, for [`RunningJob::obey`] to carry out once the job has started.
pub(super) fn greet(sockets: Vec<Stream>, streams: &mut Streams) -> Vec<(Client, Vec<Order>)> {
    let greet = |socket| {
        let mut client = Client::greet(socket, streams.has_terminal());
        let orders = client.receive();
        for order in &orders {
            match order {
                Order::KeepStderrApart => streams.is_stderr_apart = true,
                Order::Resize(size) => streams.size = *size,
                Order::Attend => streams.is_attended = true,
                _ => {}
            }
        }
        (client, orders)
    };
    sockets.into_iter().map(greet).collect()
}

impl RunningJob {
    pub(super) fn admit(&mut self, mut client: Client, orders: Vec<Order>) {
        orders.into_iter().for_each(|order| self.obey(&mut client, order));
        self.output.clients.push(client);
    }

    pub(super) fn accept_clients(&mut self) {
        while let Some(Ok((socket, _))) = self.client_listener.as_ref().map(|it| it.accept()) {
            self.output.clients.push(Client::greet(socket, self.stdin.is_terminal()));
        }
    }

    pub(super) fn serve_clients(&mut self, now: Instant) {
        let mut clients = std::mem::take(&mut self.output.clients);
        for client in &mut clients {
            if self.listens_to(client) {
                client.receive().into_iter().for_each(|order| self.obey(client, order));
            }
            if client.ends_input {
                // Its input comes down a pipeline, so nobody needs to be told of a prompt.
                self.stall = None;
                if client.is_gone {
                    self.stdin.pass(&[], true);
                }
            }
            if self.exit.is_some() {
                client.end();
            }
        }
        self.output.clients = clients;
        self.output.flush();

        // A job that waits for its reader is neither idle nor at a prompt.
        let was_waiting = std::mem::replace(&mut self.awaits_reader, self.output.holds_the_job());
        if was_waiting || self.awaits_reader {
            (self.last_output, self.stall) = (now, None);
        }
    }

    /// While the job is behind with its input, the rest stays in the client's socket, which blocks
    /// the client.
    fn listens_to(&self, client: &Client) -> bool {
        !(client.sends_input && self.stdin.is_backed_up())
    }

    fn obey(&mut self, client: &mut Client, order: Order) {
        match order {
            Order::Follow => client.follow(self.output.log()),
            Order::Join => client.join(self.output.screen().as_bytes()),
            Order::Resize(size) => {
                self.display.iter_mut().for_each(|display| display.resize(size));
                self.stdin.resize(size);
            }
            Order::Attend => client.attends = true,
            Order::Input(bytes) => {
                client.sends_input = true;
                // Closing the connection tells the client to send no more.
                client.is_gone |= !self.stdin.pass(&bytes, false);
                self.stall = None;
            }
            Order::Eof => drop(self.stdin.pass(&[], true)),
            Order::EofOnLeaving => client.ends_input = true,
            Order::CloseStdout => self.output.close_stdout(),
            Order::KeepStderrApart => {}
        }
    }

    pub(super) fn watched_clients(&self) -> impl Iterator<Item = Watch<'_>> {
        self.output.clients.iter().filter_map(|client| {
            let (reads, writes) = (self.listens_to(client), client.is_behind());
            (reads || writes).then(|| Watch::new(&client.socket, reads, writes))
        })
    }
}

/// Sends each client the rest of the output. The job is over and its lock is free, so a slow client
/// holds up nothing else.
pub(super) fn finish_sending(mut output: Output, signals: &Wakeups) {
    output.close();
    loop {
        output.flush();
        let must_go = signals.any_came() && signals.should_terminate();
        let done = output.clients.extract_if(.., |client| !client.is_behind() || must_go);
        done.filter(|_| !must_go).for_each(|client| linger(&client.socket));
        if output.clients.is_empty() {
            return output.flush();
        }
        let clients = output.clients.iter().map(|it| Watch::new(&it.socket, false, true));
        let mut watched: Vec<_> =
            clients.chain([Watch::new(signals.bell(), true, false)]).collect();
        let _ = poll(&mut watched, None);
    }
}
