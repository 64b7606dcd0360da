//! A job's open questions: posted to the root session, then answered or withdrawn.

use actix::Recipient;
use outlast_protocol::{
    Answer, JobId, Notice, NoticeId, Question, QuestionKind,
    internal::{NoticeIdInternals as _, NoticeInternals as _, QuestionInternals as _},
    lifecycle::Update,
    text,
};
use serde_json::Value;

use super::{Command, Ctx, Event, JobActor, Mail, Reply};
use crate::{
    Context, Error,
    actor::mail::{Select, request},
    link::{self, Link},
};

/// Pauses the clocks of `job`, and of the jobs that wait on it, until the returned guard is
/// dropped.
pub(crate) async fn pause_clocks(link: &Link, job: JobId) -> Result<impl Drop + use<>, Error> {
    let held_up = link.select(Select::HeldUpBy(job)).await?;
    held_up.iter().for_each(|job| job.tell(Event::Pause));
    Ok(scopeguard::guard(held_up, |jobs| jobs.iter().for_each(|job| job.tell(Event::Resume))))
}

/// Asks the root session's person on behalf of `job`. Dropping the future withdraws the question.
pub(crate) async fn ask(
    link: &Link,
    (job, actor): (JobId, &Recipient<Command>),
    kind: QuestionKind,
    prompt: &str,
    schema: Option<Value>,
) -> Result<Answer, Error> {
    let _paused = pause_clocks(link, job).await?;
    // The job's marker is stored first, so that a restart finds the job and withdraws the
    // question's notice.
    request(actor, job, |reply| Event::Checkpoint(None, reply)).await?;
    let id = NoticeId::question(job, link::random()? as u32);
    let question =
        Question::new(id, kind, text::message(prompt, Context::MAX_PROMPT_BYTES), schema);
    let _open = scopeguard::guard(id, |id| actor.do_send(Command::Withdraw(id)));
    request(actor, job, |reply| Command::Ask(Box::new(question), reply)).await
}

impl JobActor {
    pub(super) fn ask_permission(&mut self) {
        let prompt = self.prepared.as_mut().and_then(|work| work.permission.take());
        let (link, job, actor) = (self.link.clone(), self.id(), self.address.clone());
        self.spawn(async move {
            let prompt = prompt.unwrap_or_default();
            let verdict =
                match ask(&link, (job, &actor), QuestionKind::Permission, &prompt, None).await {
                    Ok(Answer::Allow) => Ok(()),
                    Ok(_) => Err("permission was denied".into()),
                    Err(error) => Err(error.to_string()),
                };
            actor.do_send(Event::Permitted(verdict).into());
        });
    }

    pub(super) fn post_question(
        &mut self,
        question: Box<Question>,
        reply: Reply<Answer>,
        ctx: &mut Ctx,
    ) {
        let job = self.status.borrow().snapshot();
        let notice = Notice::question(&job, &question);
        let (id, root) = (job.id, notice.session.clone());
        let posted =
            self.link.session(root, |reply| Mail::Post(Box::new((job, None, notice)), reply));
        // The answer reaches the asker through this task. If the notice cannot be stored, nobody
        // will see the question, so the task sends that error instead.
        let (answered, answer) = tokio::sync::oneshot::channel();
        actix_rt::spawn(async move {
            let outcome = async {
                posted.await?;
                answer.await.unwrap_or(Err(Error::Ended(id)))
            };
            let _ = reply.send(outcome.await);
        });
        self.asking.push((question.id, answered));
        self.update(Update::Asked(question), ctx);
    }

    pub(super) fn answer(&mut self, id: NoticeId, answer: Answer, reply: Reply<()>, ctx: &mut Ctx) {
        let wants_verdict =
            |question: &Question| question.id == id && question.kind == QuestionKind::Permission;
        if matches!(answer, Answer::Value(_))
            && self.lifecycle.job().questions.iter().any(wants_verdict)
        {
            let why = format!("{id} asks for permission: answer allow or deny");
            return drop(reply.send(Err(Error::Invalid(why))));
        }
        let Some((asker, withdrawn)) = self.take_question(id, ctx) else {
            return drop(reply.send(Err(Error::UnknownQuestion(id.to_string()))));
        };
        actix_rt::spawn(async move {
            // If the notice cannot be removed now, the job's ending removes it.
            let _ = withdrawn.await;
            let _ = asker.send(Ok(answer));
            let _ = reply.send(Ok(()));
        });
    }

    pub(super) fn withdraw(&mut self, id: NoticeId, ctx: &mut Ctx) {
        self.take_question(id, ctx);
    }

    pub(super) fn withdraw_old_questions(&self) {
        let id = self.id();
        self.link.store.write_then(move |ledger| ledger.withdraw_questions(id), drop);
    }

    /// Closes a question and takes its notice out of the inbox. Gives whoever asked it, and a future
    /// that resolves once the notice is gone.
    fn take_question(
        &mut self,
        id: NoticeId,
        ctx: &mut Ctx,
    ) -> Option<(Reply<Answer>, impl Future<Output = Result<(), Error>> + use<>)> {
        let (_, asker) = self.asking.extract_if(.., |(asked, _)| *asked == id).next()?;
        self.update(Update::Answered(id), ctx);
        Some((asker, self.link.acknowledge(self.lifecycle.job().session.root(), vec![id])))
    }
}
