//! apalis-sqlite, made durable and woken by callback.

use std::{
    fmt,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use apalis::prelude::*;
use apalis_sqlite::{Config, SqlitePool, SqliteStorage, callback::HookCallbackListener};
use futures::{StreamExt as _, TryStreamExt as _, future, stream};
use sqlx::sqlite::SqliteSynchronous;
use tokio::sync::Semaphore;

/// How apalis is driven.
#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    pub(crate) connections: u32,
    /// How many pushes are under way, how many jobs a fetch takes, and how many run.
    pub(crate) concurrency: usize,
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "concurrency {} on a pool of {}", self.concurrency, self.connections)
    }
}

pub(crate) struct Apalis {
    pool: SqlitePool,
    inserts: HookCallbackListener,
    tuning: Tuning,
}

impl Apalis {
    pub(crate) async fn open(directory: &Path, tuning: Tuning) -> Result<Self> {
        let url = format!("sqlite://{}/apalis.db?mode=rwc", directory.display());
        let (stock, inserts) = SqliteStorage::connect_with_callback(&url)?;
        // This turns syncing off on whichever connection it gets, so the work has a pool of its
        // own, with the same callback and the same other pragmas.
        SqliteStorage::setup(&stock).await?;
        let durable = (*stock.connect_options())
            .clone()
            .synchronous(SqliteSynchronous::Full)
            .pragma("temp_store", "MEMORY")
            .pragma("cache_size", "64000")
            .pragma("journal_size_limit", "67108864");
        let options = stock.options().clone().max_connections(tuning.connections);
        stock.close().await;
        let pool = options.test_before_acquire(false).connect_lazy_with(durable);

        let connections = (0..tuning.connections).map(|_| pool.acquire());
        for mut connection in future::try_join_all(connections).await? {
            let level = sqlx::query_scalar("PRAGMA synchronous").fetch_one(&mut *connection);
            let level: i64 = level.await?;
            ensure!(level == 2, "a connection has synchronous={level}, not FULL");
        }
        Ok(Self { pool, inserts, tuning })
    }

    /// Pushes jobs one by one, and gives the seconds until all are stored as done.
    ///
    /// At most `at_once` are between their push and their run. That is looser than Outlast's bound,
    /// which holds until the acknowledgement.
    pub(crate) async fn churn(&self, jobs: usize, at_once: usize) -> Result<f64> {
        let concurrency = self.tuning.concurrency;
        let config = Config::default().batch_size(concurrency).lock_tasks(false);
        let storage = SqliteStorage::<usize>::new(&self.pool).with_config(config);
        let (room, ran) = (Arc::new(Semaphore::new(at_once)), Arc::new(Semaphore::new(0)));
        let counters = [room.clone(), ran.clone()];
        let worker = WorkerBuilder::new("bench")
            .backend(storage.clone().with_callback(self.inserts.clone()))
            .concurrency(concurrency)
            .build(move |_: usize| {
                counters.iter().for_each(|counter| counter.add_permits(1));
                future::ok::<_, BoxDynError>("done".to_owned())
            });
        let mut worker = tokio::spawn(worker.run());

        let work = async {
            let started = Instant::now();
            let push = async |job| {
                room.acquire().await?.forget();
                anyhow::Ok(storage.clone().push(job).await?)
            };
            stream::iter(0..jobs).map(Ok).try_for_each_concurrent(concurrency, push).await?;
            ran.acquire_many(jobs.try_into()?).await?.forget();
            while self.done().await? < jobs {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            Ok(started.elapsed().as_secs_f64())
        };
        let seconds = tokio::select! {
            seconds = work => seconds,
            ended = &mut worker => bail!("apalis's worker ended early: {ended:?}"),
        };
        worker.abort();
        let _ = worker.await;
        seconds
    }

    pub(crate) async fn close(self) {
        self.pool.close().await;
    }

    async fn done(&self) -> Result<usize> {
        let count = sqlx::query_scalar("SELECT count(*) FROM Jobs WHERE status = 'Done'");
        let count: i64 = count.fetch_one(&self.pool).await?;
        Ok(count.try_into()?)
    }
}
