//! Trying a remote step by step, to tell its user what to mend.

use outlast_actors::text;
use serde::Serialize;

use super::{Remote, link::Link, script::Script};

/// One step of a [check](Remote::check).
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CheckStep {
    /// `login`, `directory`, `engine` or `sync`.
    pub step: &'static str,
    /// Whether it works.
    pub ok: bool,
    /// What was found, or what is wrong and how to mend it.
    pub detail: String,
}

impl Remote {
    /// Tries the login, the directory, the engine and rsync, up to the first that fails. It starts no job.
    pub async fn check(&self) -> Vec<CheckStep> {
        let engine = self.place.engine();
        let mut steps = vec![
            ("login", Script::new("echo \"$(id -un) on $here\""), ""),
            (
                "directory",
                Script::new("check_directory"),
                "Set `dir` to a directory there that you can write to",
            ),
            (
                "engine",
                Script::new(format!("check_{}", engine.name())).arguments(&self.sbatch),
                engine.scheduler().map_or("", |_| "Check `engine` and the options in `sbatch`"),
            ),
        ];
        if self.sync_git {
            steps.push(("sync", Script::new("need rsync && command -v rsync"), "Install it there"));
        }
        let (link, mut checked) = (Link::new(self.place.clone()), Vec::new());
        for (step, request, advice) in steps {
            let outcome = link.ask(request).await.and_then(|answer| {
                let advise = |why: String| format!("{}. {advice}", why.trim_end_matches('.'));
                answer.text().map(|found| text::one_line(&found, 300)).map_err(advise)
            });
            let ok = outcome.is_ok();
            let detail = outcome.unwrap_or_else(|why| why).trim().into();
            checked.push(CheckStep { step, ok, detail });
            if !ok {
                break;
            }
        }
        checked
    }
}
