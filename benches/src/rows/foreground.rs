//! A foreground in-process call, beside the least that an actor on another thread can cost.

use std::{
    path::Path,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use actix::{Actor, Addr, Handler, Message, System};
use anyhow::{Result, ensure};
use criterion::Criterion;
use outlast::{Call, FnTool, Generation, JobHandle, JobState, Outcome, Scope, Session, Spec};
use serde_json::json;

use super::syncs;
use crate::{
    host::{self, Host},
    sample::interleave,
    scratch,
    table::{
        Figure::{Count, Seconds},
        Line,
    },
};

const CALLS: u64 = 500;
const ROUNDS: usize = 31;

pub(super) fn measure() -> Result<Vec<Line>> {
    let directory = scratch::directory()?;
    let echoes = Echoes::open(directory.path())?;
    let each = |way| Ok(echoes.time(way, CALLS)?.as_secs_f64() / CALLS as f64);
    let [tool, spawn, actix] = interleave(
        2,
        ROUNDS,
        [&mut || each(Way::Tool), &mut || each(Way::Spawn), &mut || each(Way::Actix)],
    )?
    .map(|samples| Seconds(samples.median()));

    let line = |work, ours| {
        Line::new(work, ours)
            .beside("a cross-thread actix round trip", actix)
            .ratio_at_most(6.0)
            .method(format!("median of {ROUNDS} runs of {CALLS} calls from a tokio task"))
    };
    Ok(vec![
        line("a foreground `session.call` of a plugin's tool", tool),
        line("a foreground `session.spawn`", spawn),
        Line::new("disk use of 1,000 foreground calls", Count(syncs::foreground_disk_use()?))
            .at_most(Count(0.0))
            .method("system calls on the state directory's files, by strace"),
    ])
}

/// For tuning: criterion cannot interleave the sides, but it tells a small change from noise.
pub(crate) fn under_criterion() -> Result<()> {
    let directory = scratch::directory()?;
    let echoes = Echoes::open(directory.path())?;
    let mut criterion = Criterion::default();
    for way in [Way::Tool, Way::Spawn, Way::Actix] {
        criterion.bench_function(&format!("foreground/{way:?}"), |bencher| {
            bencher.iter_custom(|calls| echoes.time(way, calls).expect("every call is echoed"));
        });
    }
    Ok(())
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Way {
    Tool,
    Spawn,
    Actix,
}

/// Three ways to have a number sent back as text.
pub(super) struct Echoes {
    pub(super) host: Host,
    system: System,
    actor: Addr<Echo>,
}

impl Echoes {
    pub(super) fn open(directory: &Path) -> Result<Self> {
        let host = Host::open(directory)?;
        let plugin = async |scope: Scope| {
            let echo = async |number: u64, _| Ok(number.to_string());
            Ok(scope.add_tool(FnTool::new("echo", "Gives a number back.", echo))?)
        };
        let activation = host.runtime.activate([Generation::new("echo", 1, plugin)]);
        host::block_on(async { Ok(activation.await?) })?;

        let (started, starting) = mpsc::channel();
        thread::spawn(move || {
            let runner = System::new();
            runner.block_on(async { drop(started.send((System::current(), Echo.start()))) });
            runner.run()
        });
        let (system, actor) = starting.recv()?;
        Ok(Self { host, system, actor })
    }

    /// Makes the calls one after another, and checks each answer.
    pub(super) fn time(&self, way: Way, calls: u64) -> Result<Duration> {
        let (session, actor) = (self.host.session.clone(), self.actor.clone());
        host::in_task(async move {
            let started = Instant::now();
            for number in 0..calls {
                let answer = echo(way, &session, &actor, number).await?;
                ensure!(answer.parse() == Ok(number), "{number} came back as {answer:?}");
            }
            Ok(started.elapsed())
        })
    }
}

impl Drop for Echoes {
    fn drop(&mut self) {
        self.system.stop();
    }
}

async fn echo(way: Way, session: &Session, actor: &Addr<Echo>, number: u64) -> Result<String> {
    match way {
        Way::Tool => result(session.call(Call::new("echo", json!(number))).await?).await,
        Way::Spawn => {
            let work = async move |_| Ok(number.to_string());
            result(session.spawn(Spec::new("echo"), work).await?).await
        }
        Way::Actix => Ok(actor.send(Number(number)).await?),
    }
}

async fn result(job: JobHandle) -> Result<String> {
    match job.await? {
        Outcome::Finished(report) if report.job.state == JobState::Succeeded => Ok(report.output),
        other => anyhow::bail!("the call did not succeed: {}", other.text()),
    }
}

struct Echo;
struct Number(u64);

impl Actor for Echo {
    type Context = actix::Context<Self>;
}

impl Message for Number {
    type Result = String;
}

impl Handler<Number> for Echo {
    type Result = String;

    fn handle(&mut self, Number(number): Number, _: &mut Self::Context) -> String {
        number.to_string()
    }
}
