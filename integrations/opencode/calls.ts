// Runs scripts, MCP tools and plugins' tools as external jobs. opencode still does all of each call, with
// its hooks and its permission rules, but on a fiber of its own that can outlive the turn.

import { Error as ToolError } from "@opencode/plugin/promise/tool";
import type { Tool } from "@opencode/schema/tool";
import { Cause, Effect, Exit, Fiber } from "effect";
import type { Context, Work } from "../../sdk/node/src/index.ts";
import { messageOf, sessionFor } from "./daemon.ts";
import {
  type Answer,
  type Call,
  type Definition,
  type Interceptor,
  type JobService,
  onBackgroundKey,
} from "./internals.ts";
import { closeIfIdle, type Project, type Running } from "./project.ts";
import { carryOut } from "./restart.ts";
import { progressText, storedResult, textOf, titleOf } from "./results.ts";

export const SCRIPT = "execute";
/** These wait on a person by design, or have their own way to the background. */
const LEFT_ALONE = new Set(["shell", "question", "subagent", "experimental_image_generate"]);
/** How soon a call is reported `interrupted` once opencode has gone. */
const LEASE = "5s";

const BACKGROUND = {
  type: "boolean",
  description:
    "Run the script in the background and return at once. One notice brings its result, so do not poll for it.",
};

export function interceptor(project: Project, jobs: JobService): Interceptor {
  return {
    define: offerBackground,
    call(call, proceed) {
      if (call.call.name === "jobs") return carryOut(call, proceed);
      const [plain, background] = takeBackground(call);
      if (LEFT_ALONE.has(call.call.name) || project.isClosing) return proceed(plain);
      return supervise(project, jobs, plain, background, proceed);
    },
    nestedCall(tool, input, context, proceed) {
      const script = project.running.get(keyOf(context.sessionID, context.messageID, context.id));
      return script?.tool === SCRIPT
        ? superviseNested(script, tool, input, context, proceed)
        : proceed(context);
    },
  };
}

function offerBackground(definition: Definition): Definition {
  const { name, inputSchema, freeform } = definition;
  if (name !== SCRIPT || freeform) return definition;
  const properties = { ...inputSchema.properties, background: BACKGROUND };
  return { ...definition, inputSchema: { ...inputSchema, properties } };
}

/** The call as opencode knows it, and whether the model wants it in the background. */
function takeBackground(call: Call): [Call, boolean] {
  const { name, input } = call.call;
  if (name !== SCRIPT || typeof input !== "object" || !input || !("background" in input))
    return [call, false];
  const { background, ...rest } = input;
  return [{ ...call, call: { ...call.call, input: rest } }, background === true || background === "true"];
}

function keyOf(sessionID: string, messageID: string, callID: string): string {
  return `${sessionID} ${messageID} ${callID}`;
}

function supervise(
  project: Project,
  jobs: JobService,
  call: Call,
  background: boolean,
  proceed: (call: Call) => Answer,
) {
  const { sessionID, messageID } = call;
  const { id, name, input } = call.call;
  const key = keyOf(sessionID, messageID, id);
  const describe = () => ({ sessionID, type: name, title: titleOf(name, input) });
  let isAnswered = false;

  const perform = (job: Context): Answer => {
    const running: Running = { sessionID, tool: name, job, nested: new Set() };
    project.running.set(key, running);
    const progress = (update: Tool.Metadata) =>
      Effect.suspend(() => {
        job.progress(progressText(update));
        // opencode treats progress that comes after a call's result as a fatal error.
        return isAnswered || !call.progress ? Effect.void : call.progress(update);
      });
    return proceed({ ...call, progress }).pipe(
      Effect.ensuring(Effect.sync(() => project.running.delete(key))),
    );
  };

  return asJob(name, perform, async (work, signal) => {
    const moved = new AbortController();
    const unlist = onBackgroundKey(jobs, describe, () => moved.abort());
    project.foreground++;
    try {
      return await sessionFor(sessionID, project.owner).run(name, work, {
        // A getter, so that a quick call, which never becomes a job, does not pay for its title.
        get title() {
          return titleOf(name, input);
        },
        input,
        background,
        backgroundAfter: project.subagents.has(sessionID) ? 0 : undefined,
        signal,
        detachSignal: moved.signal,
        lease: LEASE,
        toResult: storedResult,
        placeholder: ({ job, text }): Tool.Result => ({
          content: [{ type: "text", text }],
          metadata: { job: job.id },
        }),
      });
    } finally {
      isAnswered = true;
      unlist();
      project.foreground--;
      closeIfIdle(project);
    }
  });
}

/** A nested call has clocks of its own, and never moves: the script always gets its real value. */
function superviseNested(
  script: Running,
  tool: string,
  input: unknown,
  context: Tool.Context,
  proceed: (context: Tool.Context) => Answer,
): Answer {
  const perform = (job: Context): Answer => {
    script.nested.add(job);
    const progress = (update: Tool.Metadata) =>
      Effect.suspend(() => {
        const text = progressText(update);
        job.progress(text);
        script.job.progress(`${tool}: ${text}`);
        return context.progress(update);
      });
    return proceed({ ...context, progress }).pipe(
      Effect.ensuring(Effect.sync(() => script.nested.delete(job))),
    );
  };
  return asJob(tool, perform, (work, signal) =>
    script.job.run<Tool.Result, never>(tool, work, {
      get title() {
        return titleOf(tool, input);
      },
      input,
      signal,
      lease: LEASE,
    }),
  );
}

/** Thrown to fail the job. It holds opencode's own result, for a turn that is still waiting for the call. */
class Failed extends Error {
  readonly exit: Exit.Exit<Tool.Result, Tool.Error>;

  constructor(exit: Exit.Exit<Tool.Result, Tool.Error>) {
    super(Exit.isSuccess(exit) ? textOf(exit.value) : explain(exit.cause));
    this.exit = exit;
  }
}

function explain(cause: Cause.Cause<unknown>): string {
  const error = Cause.squash(cause);
  const isDeclined = error instanceof Error && error.name === "Permission.DeclinedError";
  return isDeclined ? "The user did not give permission." : messageOf(error) || Cause.pretty(cause);
}

/** Joins Effect to the SDK. `launch` gets `perform` as work, and a signal that says the caller was interrupted. */
function asJob(
  tool: string,
  perform: (job: Context) => Answer,
  launch: (work: Work<Tool.Result>, signal: AbortSignal) => Promise<Tool.Result>,
): Answer {
  return Effect.contextWith((services) =>
    Effect.callback<Tool.Result, Tool.Error>((resume, signal) => {
      let fiber: Fiber.Fiber<Tool.Result, Tool.Error> | undefined;
      const work: Work<Tool.Result> = (job) =>
        new Promise((resolve, reject) => {
          fiber = Effect.runForkWith(services)(perform(job), { signal: job.signal });
          fiber.addObserver((exit) => {
            // opencode reports a script that threw as a success, with `error` in its metadata.
            const hasSucceeded = Exit.isSuccess(exit) && !(tool === SCRIPT && exit.value.metadata?.error);
            if (hasSucceeded) resolve(exit.value);
            else reject(new Failed(exit));
          });
        });
      launch(work, signal).then(
        (result) => resume(Effect.succeed(result)),
        (error: unknown) =>
          resume(
            error instanceof Failed ? error.exit : Effect.fail(new ToolError({ message: messageOf(error) })),
          ),
      );
      // An interrupted turn goes on only once the tool has stopped, as it would without us.
      return Effect.suspend(() => (fiber ? Fiber.interrupt(fiber) : Effect.void));
    }),
  );
}

/** Who is waiting for a person. A form names no call, and that of an MCP server not even a session. */
export interface Asker {
  sessionID?: string;
  call?: { messageID: string; id: string };
}

/** Stops the clocks of every call that may be the one that asks, until `resumeClocks` gets the same id. */
export function pauseClocks(project: Project, id: string, { sessionID, call }: Asker): void {
  const wanted = sessionID && call && keyOf(sessionID, call.messageID, call.id);
  const asking = [...project.running].filter(([key, running]) =>
    wanted ? key === wanted : !sessionID || running.sessionID === sessionID,
  );
  const resumes = asking.flatMap(([, { job, nested }]) => [job, ...nested].map((each) => each.pause()));
  if (resumes.length > 0) project.pauses.set(id, resumes);
}

export function resumeClocks(project: Project, id: string): void {
  for (const resume of project.pauses.get(id) ?? []) resume();
  project.pauses.delete(id);
}
