//! Runs one script to its end, on the thread that calls it.

use std::{rc::Rc, sync::mpsc::Receiver};

use outlast_actors::Context;
use rquickjs::{CatchResultExt as _, CaughtError, Ctx, Object, Promise, context::EvalOptions, qjs};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use super::{
    Execute,
    globals::Globals,
    nested::{Reply, Request},
    size, values,
};

/// What stack traces call the script.
const FILE: &str = "script";

#[derive(Clone)]
pub(super) struct Engine {
    pub(super) cx: Context,
    pub(super) limits: Execute,
    pub(super) request: UnboundedSender<Request>,
}

pub(super) struct Returned {
    pub(super) logs: String,
    pub(super) value: Option<Value>,
}

impl Engine {
    pub(super) fn run(self, code: &str, replies: &Receiver<Reply>) -> Result<Returned, String> {
        let no_start = |error| format!("cannot start the script's engine: {error}");
        let runtime = rquickjs::Runtime::new().map_err(no_start)?;
        let context = rquickjs::Context::full(&runtime).map_err(no_start)?;
        runtime.set_memory_limit(self.limits.max_memory);
        runtime.set_max_stack_size(self.limits.max_stack);
        self.interrupt_on_stop(&context);

        context.with(|js| {
            // The only strong reference: the engine's collector cannot see the values in it, so
            // they must be dropped before the engine is.
            let globals = Rc::new(Globals::new(self.clone()));
            let value = self.evaluate(&js, &globals, code, replies).catch(&js);
            let value = value.map_err(|thrown| self.describe(thrown, code))?;
            Ok(Returned { logs: globals.take_logs(), value })
        })
    }

    /// Built-ins such as `new Promise` turn even an interrupt into a rejection, so a loop around one
    /// would go on for ever. With no stack left no call can be entered, and the next interrupt lands
    /// in the loop itself.
    fn interrupt_on_stop(&self, context: &rquickjs::Context) {
        let engine = self.clone();
        let runtime = context.get_runtime_ptr();
        context.runtime().set_interrupt_handler(Some(Box::new(move || {
            let must_stop = engine.must_stop();
            if must_stop {
                #[allow(unsafe_code, reason = "the safe setter needs the lock that a script holds")]
                // SAFETY: only the runtime calls this handler, so it is alive, and this thread has
                // its lock. The call does nothing but set the limit that later calls check.
                unsafe {
                    qjs::JS_SetMaxStackSize(runtime, 1);
                }
            }
            must_stop
        })));
    }

    /// Whether the job was asked to stop, or its future is gone.
    pub(super) fn must_stop(&self) -> bool {
        self.cx.stop_cause().is_some() || self.request.is_closed()
    }

    fn evaluate<'js>(
        &self,
        js: &Ctx<'js>,
        globals: &Rc<Globals<'js>>,
        code: &str,
        replies: &Receiver<Reply>,
    ) -> rquickjs::Result<Option<Value>> {
        globals.install(js)?;
        let settle = |promise: Promise<'js>| loop {
            match promise.finish::<rquickjs::Value>() {
                Err(rquickjs::Error::WouldBlock) => match replies.recv() {
                    Ok(reply) => globals.settle(js, reply)?,
                    Err(_) => return Err(rquickjs::Exception::throw_message(js, "stopped")),
                },
                outcome => return outcome,
            }
        };
        // As a program, the code gives its last expression. If it has a `return` it does not
        // compile as one, so none of it has run, and it is taken as a function's body.
        let value = match start(js, code, true).catch(js) {
            Ok(program) => settle(program)?.get::<Object>()?.get("value")?,
            Err(CaughtError::Exception(error))
                if error.get::<_, String>("name").is_ok_and(|name| name == "SyntaxError") =>
            {
                settle(start(js, &format!("(async () => {{{code}\n}})()"), false)?)?
            }
            Err(thrown) => return Err(thrown.throw(js)),
        };
        let value = value.as_promise().cloned().map_or(Ok(value), settle)?;
        values::to_json(js, value, "the returned value", self.limits.max_result)
    }

    fn describe(&self, thrown: CaughtError<'_>, code: &str) -> String {
        let (memory, stack) = (size(self.limits.max_memory), size(self.limits.max_stack));
        let out_of_memory = format!("ran out of memory (the limit is {memory})");
        let error = match thrown {
            CaughtError::Exception(error) => error,
            // With no memory left for an Error, the engine throws null.
            CaughtError::Value(value) if value.is_null() => {
                return format!("the script {out_of_memory}, or threw null");
            }
            CaughtError::Value(value) => {
                return format!("the script threw {}", values::show(value));
            }
            CaughtError::Error(error) => return format!("the script cannot run: {error}"),
        };
        let what = match error.message().as_deref() {
            Some("out of memory") => format!("the script {out_of_memory}"),
            Some("Maximum call stack size exceeded") => {
                format!("the script ran out of stack (the limit is {stack})")
            }
            _ => values::show(error.clone().into_value()),
        };
        match error.stack().as_deref().and_then(line_in) {
            // A bracket that was left open is noticed in the wrapper, after the last line.
            Some(line) => format!("line {}: {what}", line.min(code.lines().count())),
            None => what,
        }
    }
}

fn start<'js>(js: &Ctx<'js>, source: &str, is_program: bool) -> rquickjs::Result<Promise<'js>> {
    let mut options = EvalOptions::default();
    options.promise = is_program;
    options.strict = false;
    options.filename = Some(FILE.into());
    js.eval_with_options(source, options)
}

/// The line of the innermost frame that is the script's.
fn line_in(stack: &str) -> Option<usize> {
    let (_, place) = stack.split_once(&format!("{FILE}:"))?;
    place.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
