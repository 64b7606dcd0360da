//! Reading what Slurm says of a job.

use std::collections::HashMap;

use outlast_actors::{Ending, JobId, StopCause};

use super::{Engine, EngineState};

/// Options of `sbatch` that are refused, because the job would not be a single run that we can
/// follow.
const BARRED: [(&str, Option<&str>); 6] = [
    ("--array", Some("-a")),
    ("--clusters", Some("-M")),
    ("--wait", Some("-W")),
    ("--requeue", None),
    ("--test-only", None),
    ("--wrap", None),
];

pub(in crate::remote) struct Slurm;

impl Slurm {
    pub(in crate::remote) fn check_option(option: &str) -> Result<(), String> {
        let name = option.split('=').next().unwrap_or_default();
        let is_it = |(long, short): &&(&str, Option<&str>)| {
            name == *long || short.is_some_and(|short| name.starts_with(short))
        };
        BARRED.iter().find(is_it).map_or(Ok(()), |(long, _)| {
            Err(format!("sbatch's {long} is not supported: a job must be one run, on this cluster"))
        })
    }
}

impl Engine for Slurm {
    fn name(&self) -> &'static str {
        "slurm"
    }

    fn functions(&self) -> &'static str {
        include_str!("../far/slurm.sh")
    }

    fn scheduler(&self) -> Option<&'static str> {
        Some("Slurm")
    }

    fn read_survey(&self, listing: &str) -> HashMap<JobId, EngineState> {
        let row = |line: &str| {
            let mut words = line.split_whitespace();
            let job = words.next()?.strip_prefix("outlast-")?.parse().ok()?;
            let (state, wait_status) = (words.next()?, words.next()?.parse().unwrap_or(0));
            Some((job, engine_state(state, wait_status, &words.collect::<Vec<_>>().join(" "))))
        };
        listing.lines().filter_map(row).collect()
    }

    fn read_remarks(&self, remarks: &str) -> Option<Ending> {
        let (_, rest) = remarks.split_once(" CANCELLED AT ")?;
        let causes =
            [("TIME LIMIT", "TIMEOUT"), ("PREEMPTION", "PREEMPTED"), ("NODE FAILURE", "NODE_FAIL")];
        let cause = causes.into_iter().find(|(words, _)| rest.contains(words));
        stopped(cause.map_or("CANCELLED", |(_, state)| state))
    }
}

/// The state is read before the exit code, because a job whose node failed shows the exit code 0.
fn engine_state(state: &str, wait_status: u32, reason: &str) -> EngineState {
    if let Some(ending) = stopped(state) {
        return EngineState::Stopped(ending.into());
    }
    match (state, reason) {
        ("PENDING", "None" | "") => EngineState::Pending("Slurm".into()),
        ("PENDING", _) => EngineState::Pending(format!("Slurm ({reason})")),
        ("FAILED", _) if wait_status & 0x7f == 9 => {
            EngineState::Stopped(Ending::interrupted("its wrapper was killed").into())
        }
        ("COMPLETED" | "FAILED", _) => EngineState::Absent(format!("Slurm lists it as {state}")),
        // An unknown state must not end the job.
        _ => EngineState::Active,
    }
}

fn stopped(state: &str) -> Option<Ending> {
    let (mut ending, why) = match state {
        "TIMEOUT" => (Ending::stopped(StopCause::Timeout), "it ran past its time limit in Slurm"),
        "DEADLINE" => (Ending::stopped(StopCause::Timeout), "it met its deadline in Slurm"),
        "CANCELLED" => (Ending::stopped(StopCause::Cancel), "someone cancelled it in Slurm"),
        "OUT_OF_MEMORY" => (Ending::failed(""), "it used more memory than Slurm gave it"),
        "PREEMPTED" => (Ending::interrupted(""), "Slurm gave its place to another job"),
        "NODE_FAIL" | "BOOT_FAIL" => (Ending::interrupted(""), "Slurm says that its node failed"),
        _ => return None,
    };
    ending.error = Some(why.into());
    Some(ending)
}

#[cfg(test)]
mod tests {
    use outlast_actors::JobState;

    use super::*;

    #[test]
    fn a_survey_reads_the_state_before_the_exit_code_and_skips_other_jobs() {
        let job = "job_q5jtdvzn7mxv";
        let read = |row: &str| {
            let listing = format!("mine RUNNING 0 None\noutlast-{job}   {row}  \n");
            let mut jobs = Slurm.read_survey(&listing);
            assert_eq!(jobs.len(), 1);
            jobs.remove(&job.parse().unwrap()).unwrap()
        };
        let pending = read("PENDING 0 ReqNodeNotAvail, Reserved for maintenance");
        assert_eq!(
            pending,
            EngineState::Pending("Slurm (ReqNodeNotAvail, Reserved for maintenance)".into())
        );
        assert_eq!(read("COMPLETING 0 None"), EngineState::Active);
        assert!(matches!(read("FAILED 1792 NonZeroExitCode"), EngineState::Absent(_)));
        for (row, state) in [
            ("NODE_FAIL 0 NodeDown", JobState::Interrupted),
            ("CANCELLED 0 None", JobState::Cancelled),
            ("TIMEOUT 15 TimeLimit", JobState::TimedOut),
            ("FAILED 9 JobLaunchFailure", JobState::Interrupted),
        ] {
            assert!(matches!(read(row), EngineState::Stopped(it) if it.state() == state), "{row}");
        }
    }

    #[test]
    fn options_that_make_several_runs_are_refused_in_each_spelling() {
        for option in ["--array=1-4", "--array", "-a1-4", "-M", "--requeue"] {
            assert!(Slurm::check_option(option).is_err(), "{option}");
        }
        for option in ["--account=a", "-A", "--wait-all-nodes=1", "--mem=4G", "gpu"] {
            assert_eq!(Slurm::check_option(option), Ok(()));
        }
    }
}
