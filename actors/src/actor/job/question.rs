//! A job's open questions: posted to the root session, then answered or withdrawn.

use actix::{ActorFutureExt as _, AsyncContext as _, WrapFuture as _};
use outlast_protocol::{Answer, Notice, NoticeId, Question, QuestionKind, SessionId};

use super::{Ctx, JobActor, command::Reply};
use crate::{Error, actor::session::Post, link, messages::Acknowledge};

impl JobActor {
    fn root(&self) -> SessionId {
        self.status.borrow().job.session.root()
    }

    pub(super) fn ask(&mut self, question: Question, reply: Reply<Answer>, ctx: &mut Ctx) {
        let job = self.status.borrow().job.clone().at(link::now());
        let notice = Notice::question(&job, &question);
        let (id, posted) = (
            question.id,
            self.sessions.get(&notice.session).send(Post { job, number: None, notice }),
        );
        // Nobody would ever answer a question that nobody was told of.
        ctx.spawn(posted.into_actor(self).map(move |posted, actor, _| {
            if let Err(error) = posted.map_err(Error::from).flatten()
                && let Some(asker) = actor.take_question(id)
            {
                let _ = asker.send(Err(error));
            }
        }));
        self.asking.push((question.id, reply));
        self.change(|job| job.questions.push(question));
    }

    pub(super) fn answer(&mut self, id: NoticeId, answer: Answer, reply: Reply<()>) {
        let wants_verdict =
            |question: &Question| question.id == id && question.kind == QuestionKind::Permission;
        if matches!(answer, Answer::Value(_))
            && self.status.borrow().job.questions.iter().any(wants_verdict)
        {
            return drop(reply.send(Err(Error::Invalid(format!(
                "{id} asks for permission: answer allow or deny"
            )))));
        }
        let Some(asker) = self.take_question(id) else {
            return drop(reply.send(Err(Error::UnknownQuestion(id.to_string()))));
        };
        let withdrawn = self.sessions.get(&self.root()).send(Acknowledge::new(self.root(), [id]));
        actix_rt::spawn(async move {
            // Should the notice stay, the job's ending removes it.
            let _ = withdrawn.await;
            let _ = asker.send(Ok(answer));
            let _ = reply.send(Ok(()));
        });
    }

    pub(super) fn withdraw(&mut self, id: NoticeId) {
        if self.take_question(id).is_some() {
            self.sessions.get(&self.root()).do_send(Acknowledge::new(self.root(), [id]));
        }
    }

    fn take_question(&mut self, id: NoticeId) -> Option<Reply<Answer>> {
        let (_, asker) = self.asking.extract_if(.., |(asked, _)| *asked == id).next()?;
        self.change(|job| job.questions.retain(|question| question.id != id));
        Some(asker)
    }
}
