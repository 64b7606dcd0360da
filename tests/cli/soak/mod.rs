//! Many clients and jobs, a daemon that is killed at random, and an audit of what everyone was told.
//!
//! A soak is a series of rounds. Each ends with every job over, audited and pruned, and with a
//! sample of what the daemon holds then. A kill resets its memory, so the last fifth has none.
//! The seed fixes the jobs and the kills' places among them, but not the scheduler's choices.

mod audit;
mod clients;
mod daemon;
mod trouble;

use std::{
    env,
    hash::{DefaultHasher, Hash, Hasher as _},
    ops::Range,
    sync::{Mutex, RwLock, mpsc},
    thread,
    time::Instant,
};

use audit::Book;
use daemon::{Daemon, Sample};

const CLIENTS: usize = 6;
const SESSIONS: u64 = 3;

#[test]
fn every_job_ends_once_and_truthfully_though_the_daemon_is_killed_at_random() {
    soak(&Plan { seed: 1, rounds: 5, jobs: 250, kills: 20 });
}

/// Sized by `SOAK_JOBS`, `SOAK_KILLS` and `SOAK_SEED`. `SOAK_PROGRAM` names another build to test.
#[test]
#[ignore = "takes many minutes"]
fn a_long_soak_loses_nothing_and_leaves_memory_descriptors_and_disk_flat() {
    let setting = |name, default| env::var(name).map_or(default, |it| it.parse().expect(name));
    let samples = soak(&Plan {
        seed: setting("SOAK_SEED", 1),
        rounds: 20,
        jobs: setting("SOAK_JOBS", 40_000),
        kills: setting("SOAK_KILLS", 1_000),
    });
    // The last daemon takes about 10,000 jobs to fill its caches and its allocator's arenas.
    let (warm, last) = (&samples[14], &samples[19]);
    assert!(last.descriptors <= warm.descriptors + 2, "descriptors grow: {warm} to {last}");
    assert!(last.memory <= warm.memory * 5 / 4, "memory grows: {warm} to {last}");
    let peak = |samples: &[Sample]| samples.iter().map(|sample| sample.disk).max().unwrap();
    // The store levels off at one size with kills and at another without, so each is checked apart.
    for phase in [&samples[..10], &samples[10..]] {
        let (early, late) = phase.split_at(phase.len() / 2);
        let (early, late) = (peak(early), peak(late));
        assert!(late <= early * 3 / 2, "the directory grows: {early} to {late} KiB");
    }
}

#[derive(Debug)]
struct Plan {
    seed: u64,
    rounds: u64,
    jobs: u64,
    kills: u64,
}

/// What the threads of a soak share.
struct Soak {
    seed: u64,
    daemon: Daemon,
    book: Book,
    /// Shared by the clients that await a result, and taken whole to prune. Pruning removes a job's
    /// key and log, so it would make a retry run again, as it is meant to.
    history: RwLock<()>,
}

impl Soak {
    /// A number below `limit` that follows from the seed and from what it is for.
    fn roll(&self, purpose: impl Hash, limit: u64) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, purpose).hash(&mut hasher);
        hasher.finish() % limit
    }

    fn round(&self, keys: Range<u64>, kills: Range<u64>) {
        let place = |kill| keys.start + self.roll(("place", kill), keys.end - keys.start);
        let places: Vec<_> = kills.map(|kill| (place(kill), kill)).collect();
        let queue = Mutex::new(keys.clone());
        // Each helper runs until the clients have dropped their ends of its channel.
        thread::scope(|scope| {
            // With no buffer, launches cannot run ahead of the kills.
            let (killer, orders) = mpsc::sync_channel(0);
            scope.spawn(|| orders.into_iter().for_each(|kill| self.kill(kill)));
            let (upkeeper, chores) = mpsc::channel();
            scope.spawn(|| chores.into_iter().for_each(|key| self.reload_or_prune(key)));
            let readers: Vec<_> = (0..SESSIONS)
                .map(|session| {
                    let (reader, launches) = mpsc::channel();
                    scope.spawn(move || self.read_notices(session, &launches));
                    reader
                })
                .collect();
            for _ in 0..CLIENTS {
                let (killer, upkeeper, readers) =
                    (killer.clone(), upkeeper.clone(), readers.clone());
                let (queue, places) = (&queue, &places);
                scope.spawn(move || {
                    for key in std::iter::from_fn(|| queue.lock().unwrap().next()) {
                        for (_, kill) in places.iter().filter(|(place, _)| *place == key) {
                            killer.send(*kill).unwrap();
                        }
                        if self.roll(("chore", key), 20) == 0 {
                            upkeeper.send(key).unwrap();
                        }
                        self.launch(key);
                        readers[(key % SESSIONS) as usize].send(()).unwrap();
                    }
                });
            }
        });
        self.settle();
        self.audit(keys);
    }
}

/// Gives a sample for each round.
fn soak(plan: &Plan) -> Vec<Sample> {
    let soak = Soak {
        seed: plan.seed,
        daemon: Daemon::new(),
        book: Book::default(),
        history: RwLock::default(),
    };
    let (began, rough_rounds) = (Instant::now(), plan.rounds.div_ceil(2));
    println!("{plan:?}");
    let samples = (0..plan.rounds).map(|round| {
        let share = |total: u64, parts: u64| {
            total * round.min(parts) / parts..total * (round + 1).min(parts) / parts
        };
        soak.round(share(plan.jobs, plan.rounds), share(plan.kills, rough_rounds));
        let sample = soak.daemon.sample();
        soak.daemon.start_keeping_events();
        println!("round {} at {:.0?}: {sample}\n  {}", round + 1, began.elapsed(), soak.book);
        sample
    });
    let samples = samples.collect();
    soak.book.assert_faultless();
    samples
}
