//! All that a script has beyond the language: `tools` and `console`.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::{Rc, Weak},
};

use rquickjs::{
    Ctx, Exception, Function, Object, Promise, Result, Value,
    function::{Constructor, Opt, Rest},
};

use super::{
    engine::Engine,
    nested::{Reply, Request},
    values,
};

/// How much of the console goes into the result. The job's log has the rest.
const MAX_LOG_BYTES: usize = 256 << 10;

pub(super) struct Globals<'js> {
    engine: Engine,
    calls: Cell<usize>,
    pending: RefCell<HashMap<usize, Pending<'js>>>,
    logs: RefCell<String>,
}

struct Pending<'js> {
    resolve: Function<'js>,
    reject: Function<'js>,
    /// Made at the call, so that its stack has the call's line.
    error: Exception<'js>,
}

impl<'js> Globals<'js> {
    pub(super) fn new(engine: Engine) -> Self {
        Self { engine, calls: Cell::new(0), pending: RefCell::default(), logs: RefCell::default() }
    }

    pub(super) fn take_logs(&self) -> String {
        self.logs.take()
    }

    pub(super) fn install(self: &Rc<Self>, js: &Ctx<'js>) -> Result<()> {
        let this = Rc::downgrade(self);
        let log = move |js: Ctx<'js>, parts: Rest<Value<'js>>| upgrade(&this, &js)?.log(&js, parts);
        let (console, log) = (Object::new(js.clone())?, Function::new(js.clone(), log)?);
        for level in ["log", "info", "warn", "error", "debug"] {
            console.set(level, log.clone())?;
        }
        js.globals().set("console", console)?;

        // A proxy needs no list of tools, which would wait for the slowest plugin to start.
        let this = Rc::downgrade(self);
        let get = move |js: Ctx<'js>, _: Value<'js>, key: Value<'js>| {
            let name = key.as_string().map(|name| name.to_string()).transpose()?;
            // The language itself looks for these two.
            let name = name.filter(|name| name != "then" && name != "toJSON");
            let function = name.map(|name| {
                let this = this.clone();
                Function::new(js, move |js: Ctx<'js>, input: Opt<Value<'js>>| {
                    upgrade(&this, &js)?.call(&js, name.clone(), input.0)
                })
            });
            function.transpose()
        };
        let (target, handler) = (Object::new(js.clone())?, Object::new(js.clone())?);
        handler.set("get", Function::new(js.clone(), get)?)?;
        let proxy: Constructor = js.globals().get("Proxy")?;
        js.globals().set("tools", proxy.construct::<_, Value>((target, handler))?)
    }

    fn log(&self, js: &Ctx<'js>, parts: Rest<Value<'js>>) -> Result<()> {
        // The next interrupt can be thousands of lines away.
        if self.engine.must_stop() {
            return Err(Exception::throw_message(js, "stopped"));
        }
        let line = parts.0.into_iter().map(values::show).collect::<Vec<_>>().join(" ") + "\n";
        self.engine.cx.write(&line).map_err(|error| {
            Exception::throw_message(js, &format!("cannot write to the log: {error}"))
        })?;
        let mut logs = self.logs.borrow_mut();
        if let Some(room) = MAX_LOG_BYTES.checked_sub(logs.len()) {
            *logs += &line[..line.floor_char_boundary(room)];
            if line.len() > room {
                *logs += &format!("\n[The rest is in {}]\n", self.engine.cx.log_path().display());
            }
        }
        Ok(())
    }

    fn call(&self, js: &Ctx<'js>, tool: String, input: Option<Value<'js>>) -> Result<Promise<'js>> {
        let limits = &self.engine.limits;
        let to_json = |input| values::to_json(js, input, "the call's input", limits.max_result);
        let input = input.map_or(Ok(None), to_json)?.unwrap_or_else(|| serde_json::json!({}));
        let number = self.calls.get() + 1;
        if number > limits.max_calls {
            let message = format!("a script may make {} calls, and no more", limits.max_calls);
            return Err(Exception::throw_range(js, &message));
        }
        self.calls.set(number);
        let (promise, resolve, reject) = js.promise()?;
        let error = Exception::from_message(js.clone(), "")?;
        self.pending.borrow_mut().insert(number, Pending { resolve, reject, error });
        // If nobody listens the job is over, and the script is about to be interrupted.
        let _ = self.engine.request.send(Request { number, tool, input });
        Ok(promise)
    }

    pub(super) fn settle(&self, js: &Ctx<'js>, Reply { number, outcome }: Reply) -> Result<()> {
        let Some(call) = self.pending.borrow_mut().remove(&number) else { return Ok(()) };
        match outcome {
            Ok(value) => call.resolve.call((js.json_parse(value.to_string())?,)),
            Err(failure) => {
                call.error.set("message", failure.message)?;
                call.error.set("output", failure.output)?;
                call.error.set("exitCode", failure.exit_code)?;
                call.reject.call((call.error.into_value(),))
            }
        }
    }
}

fn upgrade<'js>(globals: &Weak<Globals<'js>>, js: &Ctx<'js>) -> Result<Rc<Globals<'js>>> {
    globals.upgrade().ok_or_else(|| Exception::throw_message(js, "the script has ended"))
}
