// Runs opencode's shell calls as jobs.
//
// opencode's own shell tool still makes every call, so its permission rules see the real command. Only the
// program that it starts changes: `outlast -c SCRIPT`, the shim, stands in for the shell. The shim stays
// with its job in the background too, so opencode's badge and Shell panel show it.

import type { Plugin } from "@opencode/plugin/effect";
import { Error as ToolError } from "@opencode/plugin/promise/tool";
import type { Tool } from "@opencode/schema/tool";
import { Cause, Context, Effect, Exit, type Scope } from "effect";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isFinal, type Job, type Notice } from "../../sdk/node/src/index.ts";
import { BINARY, cancelForUser, DIR, outlast, report, sessionFor } from "./daemon.ts";
import { type Answer, followShell, type JobService, moveShell, muteShell } from "./internals.ts";
import type { Project } from "./project.ts";
import { Replaced, StandIn } from "./restart.ts";
import { textOf } from "./results.ts";

/** How long to wait for a daemon to answer, or for a shim that is being stopped to finish its launch. */
const PATIENCE_MS = 5_000;
/** opencode starts a command's clock a little before the plugin learns of the start. */
const TIMEOUT_MARGIN_MS = 1_000;
/** The shim exits with one of these when it leaves before its job's end. */
const LEFT_EARLY = new Set([75, 125]);

interface ShellCall {
  /** The job's name and call id. */
  name: string;
  sessionID: string;
  background: boolean;
  jobs: JobService;
  /** Whether the daemon answers. It is asked while opencode prepares the command, which runs bare if not. */
  isUp: Promise<boolean>;
  isShimmed: boolean;
  /** What runs in place of the shim if the call is a restart. The job then has neither that name nor that id. */
  standIn?: StandIn;
  /** opencode's id for the shim, once that has started. */
  shellID?: string;
  /** opencode's limit on the call, in milliseconds. Zero is none. */
  timeout: number;
  /** Until when Outlast may move the call. It is zero before the shim starts and after the tool returns. */
  movableUntil: number;
  /** Resolves when the tool has returned: to the exit code that the model saw, or to "stopped". */
  seen: PromiseWithResolvers<number | "stopped" | undefined>;
}

// A call outlives the plugin that made it, and even its project, so the whole process shares these.
const shared: typeof globalThis & { outlastShells?: Map<string, ShellCall> } = globalThis;
const calls = (shared.outlastShells ??= new Map<string, ShellCall>());

/** Tells the shell's hook which call it is part of. A command that the user types with `!` has none. */
const CurrentCall = Context.Reference<ShellCall | undefined>("outlast/ShellCall", {
  defaultValue: () => undefined,
});

export function wrapShell(ctx: Plugin.Context, project: Project): Effect.Effect<unknown, never, Scope.Scope> {
  const wrapTool = ctx.tool.transform((tools) =>
    tools.update("shell", (tool) => {
      const original = tool.execute;
      tool.execute = Effect.fnUntraced(function* (input: { background?: boolean }, context: Tool.Context) {
        const { jobs } = project;
        const replaced = yield* Replaced;
        const isUp = jobs ? isOutlastUp() : Promise.resolve(false);
        if (replaced && !(yield* Effect.promise(() => isUp)))
          return yield* new ToolError({ message: "Outlast does not answer." });
        if (!jobs) return yield* original(input, context);
        return yield* runAsJob(jobs, isUp, input.background === true, replaced, context, (changed) =>
          original(input, changed),
        );
      });
    }),
  );
  const swapShell = ctx.shell.hook("create.before", (shell) =>
    Effect.gen(function* () {
      const call = yield* CurrentCall;
      if (!call || !(yield* Effect.promise(() => call.isUp))) return;
      const shim = call.standIn?.write(shell.shell) ?? linkShim(shell.shell, call.name);
      if (!shim) return;
      const { name, background } = call;
      // opencode times a foreground call, since it lifts the limit when the user moves the call.
      const timeout_ms = background ? shell.timeout : 0;
      if (background) shell.timeout = 0;
      const options = { name, shell: shell.shell, background, follow: true, timeout_ms };
      if (!call.standIn) shell.env.OUTLAST_SHIM = JSON.stringify(options);
      shell.env.OUTLAST_DIR = DIR;
      shell.env.OUTLAST_SESSION = sessionFor(call.sessionID).id;
      shell.shell = shim;
      call.isShimmed = true;
      call.timeout = shell.timeout;
    }),
  );
  return Effect.andThen(wrapTool, swapShell);
}

async function isOutlastUp(): Promise<boolean> {
  if (!fs.existsSync(BINARY)) return false;
  const answer = outlast.status().then(
    () => true,
    (error: unknown) => (report(error), false),
  );
  return Promise.race([answer, sleep(PATIENCE_MS, false, { ref: false })]);
}

/** A link to the binary under the shell's name, by which opencode picks the grammar for its rules. */
function linkShim(shell: string, unique: string): string | undefined {
  const directory = join(DIR, "shims");
  const [draft, link] = [join(directory, unique), join(directory, basename(shell))];
  try {
    if (fs.lstatSync(link, { throwIfNoEntry: false })?.isSymbolicLink() && fs.readlinkSync(link) === BINARY)
      return link;
    fs.mkdirSync(directory, { recursive: true, mode: 0o700 });
    fs.symlinkSync(BINARY, draft);
    fs.renameSync(draft, link);
    return link;
  } catch (error) {
    return void report(error);
  }
}

function runAsJob(
  jobs: JobService,
  isUp: Promise<boolean>,
  background: boolean,
  replaced: string | undefined,
  context: Tool.Context,
  proceed: (context: Tool.Context) => Answer,
): Answer {
  const name = `oc-${randomBytes(6).toString("hex")}`;
  const { sessionID } = context;
  const call: ShellCall = {
    name,
    sessionID,
    background,
    jobs,
    isUp,
    isShimmed: false,
    standIn: replaced ? new StandIn(replaced, name) : undefined,
    timeout: 0,
    movableUntil: 0,
    seen: Promise.withResolvers(),
  };
  calls.set(name, call);
  let unmute: (() => void) | undefined;
  const progress = (update: Tool.Metadata) => {
    if (call.isShimmed && !call.shellID && typeof update.shellID === "string") {
      call.shellID = update.shellID;
      // At the timeout, opencode ends the shim, and the job is in the background until we cancel it. If we
      // took that for a move, the command would escape its timeout. So moves stop counting just before then.
      call.movableUntil = call.timeout > 0 ? performance.now() + call.timeout - TIMEOUT_MARGIN_MS : Infinity;
      unmute = muteShell(jobs, update.shellID);
    }
    return context.progress(update);
  };
  return proceed({ ...context, progress }).pipe(
    Effect.provideService(CurrentCall, call),
    Effect.onExit((exit) =>
      Effect.sync(() => {
        if (!(Exit.isSuccess(exit) && isMoved(exit.value))) unmute?.();
        settle(call, exit);
      }),
    ),
    Effect.flatMap((result) => {
      if (!call.shellID || !isMoved(result)) return Effect.succeed(result);
      const exited = followShell(jobs, call.shellID).finally(() => {
        unmute?.();
        if (call.standIn) forget(name);
      });
      return announce(call, result, exited);
    }),
    Effect.ensuring(
      Effect.sync(() => void call.seen.promise.then(() => call.standIn?.remove()).catch(report)),
    ),
  );
}

function isMoved(result: Tool.Result): boolean {
  return result.metadata?.status === "running";
}

/** Notes what the model has learnt from the call itself, and stops the job if the call was stopped. */
function settle(call: ShellCall, exit: Exit.Exit<Tool.Result, Tool.Error>): void {
  call.movableUntil = 0;
  // After a timeout or an interrupt the job must stop. The shim cannot do that: it gets the same TERM as for a
  // reload or a quit, which the job must outlive.
  const isStopped = Exit.isSuccess(exit)
    ? exit.value.metadata?.timeout === true
    : Cause.hasInterrupts(exit.cause);
  if (isStopped && call.isShimmed) return call.seen.resolve(stop(call));
  if (!call.shellID) calls.delete(call.name);
  call.seen.resolve(Exit.isSuccess(exit) ? exit.value.metadata?.exit : undefined);
}

async function stop(call: ShellCall): Promise<"stopped" | undefined> {
  try {
    const job = await findJob(call, sleep(PATIENCE_MS));
    if (job) await sessionFor(call.sessionID).cancel(job.id);
    forget(call.name);
    return job && "stopped";
  } catch (error) {
    return void report(error);
  }
}

/** The call's job, which a shim that has only just started has yet to make. It looks until `limit` settles. */
async function findJob(call: ShellCall, limit: Promise<unknown>): Promise<Job | undefined> {
  const over = limit.then(
    () => true,
    () => true,
  );
  for (let isOver = false, pause = 5; ; pause = Math.min(2 * pause, 200)) {
    const reference = call.standIn ? call.standIn.job() : call.name;
    const session = sessionFor(call.sessionID);
    const job = reference ? await session.report(reference).catch(() => undefined) : undefined;
    if (job || isOver) return job;
    isOver = await Promise.race([over, sleep(pause, false)]);
  }
}

/** Adds the job's id to opencode's placeholder. If the shim could make no job, its output says why. */
function announce(call: ShellCall, placeholder: Tool.Result, exited: Promise<string>): Answer {
  return Effect.gen(function* () {
    const job = yield* Effect.promise(() => findJob(call, exited));
    if (!job) {
      calls.delete(call.name);
      return yield* new ToolError({ message: yield* Effect.promise(() => exited) });
    }
    // A job that is barred from the background stays in the foreground, and still ends in a notice.
    if (!job.background) yield* Effect.promise(() => sessionFor(call.sessionID).detach(job.id).catch(report));
    const text = `${textOf(placeholder)}\nIt is the job ${job.id}, which the \`jobs\` tool can read, wait for and cancel.`;
    return { ...placeholder, content: text };
  });
}

/** Drops a call's record after a minute. `isNeedless` may still need it for a notice that was just read. */
function forget(name: string): void {
  setTimeout(() => calls.delete(name), 60_000).unref();
}

/** Whether the call's own result has given the model this ending. */
export async function isNeedless(notice: Notice): Promise<boolean> {
  const call = calls.get(notice.call_id ?? "");
  if (!call || notice.kind !== "completed") return false;
  const seen = await call.seen.promise;
  return seen === "stopped" || (seen !== undefined && (!LEFT_EARLY.has(seen) || seen === notice.exit_code));
}

/** If `background_after` or `outlast detach` has moved a job, moves opencode's call too, freeing the turn. */
export function onJobChange(job: Job, mayMove: boolean): void {
  const call = calls.get(job.call_id ?? "");
  if (!call) return;
  if (isFinal(job.state)) void call.seen.promise.then(() => forget(call.name));
  else if (mayMove && job.background && call.shellID && performance.now() < call.movableUntil)
    moveShell(call.jobs, call.shellID);
}

/** The Shell panel's kill key ends only the shim, so this passes it on to the job. */
export async function onShellKilled(shellID: string): Promise<void> {
  const call = [...calls.values()].find((each) => each.shellID === shellID);
  // A call that was interrupted stops its job itself.
  if (!call || (await call.seen.promise) === "stopped") return;
  const job = await findJob(call, sleep(PATIENCE_MS));
  if (job && !isFinal(job.state)) await cancelForUser(job);
}
