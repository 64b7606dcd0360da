// The half of Outlast's plugin that runs in opencode's server. `tui.tsx` is the half in its terminal UI.

import type { Plugin as PromisePlugin } from "@opencode/plugin";
import type { Plugin } from "@opencode/plugin/effect";
import { fromPromise } from "@opencode/plugin/promise/adapter";
import { Effect } from "effect";
import { interceptor, pauseClocks, resumeClocks } from "./calls.ts";
import { Courier } from "./courier.ts";
import { report, sessionFor } from "./daemon.ts";
import { findServices, intercept } from "./internals.ts";
import { jobsTool } from "./jobs-tool.ts";
import { closeIfIdle, type Project, projectFor } from "./project.ts";
import { onShellKilled, wrapShell } from "./shell.ts";

const ID = "outlast";
/** Without this choice, opencode would encode every event for the plugin, even each token of a reply. */
const EVENTS = [
  "permission.asked",
  "permission.replied",
  "form.created",
  "form.replied",
  "form.cancelled",
  "shell.exited",
  "session.deleted",
  "location.shutdown",
] as const;

const effect = Effect.fnUntraced(function* (ctx: Plugin.Context) {
  const project = projectFor(ctx.tool);
  yield* attach(ctx, project);
  yield* sayWhatIsMissing(ctx, project);
  yield* wrapShell(ctx, project);
  yield* fromPromise({ id: ID, setup: (promised) => serve(promised, project) }).effect(ctx);
});

/** Finds opencode's private services as soon as it calls the plugin back, and intercepts its calls. */
const attach = Effect.fnUntraced(function* (ctx: Plugin.Context, project: Project) {
  let detach: (() => void) | undefined;
  const look = () => {
    if (detach) return;
    const found = findServices();
    const { tools, jobs } = Object.assign(project, {
      tools: project.tools ?? found.tools,
      jobs: project.jobs ?? found.jobs,
    });
    if (tools && jobs) detach = intercept(tools, interceptor(project, jobs));
  };
  yield* Effect.addFinalizer(() => Effect.sync(() => detach?.()));
  yield* ctx.tool.transform(look);
  yield* ctx.session.hook("prompt", () => Effect.sync(look));
  yield* ctx.session.hook("context", () => Effect.sync(look));
});

async function serve(ctx: PromisePlugin.Context, project: Project): Promise<() => void> {
  const stopped = new AbortController();
  const courier = new Courier(ctx, project, stopped.signal);
  await ctx.tool.transform((tools) => {
    if (!tools.get("jobs")) tools.add(jobsTool(ctx, project));
  });
  await ctx.session.hook("context", async ({ sessionID, messages }) => {
    for (const [job, id] of project.unseen) {
      if (messages.some((message) => message.id === id)) project.unseen.delete(job);
    }
    if (project.sessions.has(sessionID)) return;
    project.sessions.add(sessionID);
    courier.follow(sessionID);
    const session = await ctx.session.get({ sessionID }).catch(report);
    if (session?.parentID) project.subagents.add(sessionID);
  });
  for (const task of [courier.run(), followEvents(ctx, project, stopped.signal)]) {
    task.catch((error: unknown) => stopped.signal.aborted || report(error));
  }
  return () => stopped.abort();
}

/**
 * Warns once if a private service was not found. The warning goes with a tool call, since at any other time it
 * would cost a request to the model.
 */
function sayWhatIsMissing(ctx: Plugin.Context, project: Project) {
  return ctx.tool.hook("execute.before", ({ sessionID }) => {
    if ((project.tools && project.jobs) || project.hasWarned) return Effect.void;
    project.hasWarned = true;
    const calls = project.jobs ? "calls other than the shell's" : "all calls";
    const text = `Outlast does not know this version of opencode, and leaves ${calls} to it.`;
    report(text);
    return Effect.ignore(ctx.session.synthetic({ sessionID, text, description: text, resume: false }));
  });
}

async function followEvents(
  ctx: PromisePlugin.Context,
  project: Project,
  signal: AbortSignal,
): Promise<void> {
  for await (const event of ctx.event.subscribe({ signal, types: EVENTS })) {
    switch (event.type) {
      case "permission.asked":
        pauseClocks(project, event.data.id, { sessionID: event.data.sessionID, call: event.data.source });
        break;
      case "permission.replied":
        resumeClocks(project, event.data.requestID);
        break;
      case "form.created": {
        const { id, sessionID } = event.data.form;
        pauseClocks(project, id, sessionID === "global" ? {} : { sessionID });
        break;
      }
      case "form.replied":
      case "form.cancelled":
        resumeClocks(project, event.data.id);
        break;
      case "shell.exited":
        if (event.data.status === "killed") onShellKilled(event.data.id).catch(report);
        break;
      case "session.deleted":
        project.sessions.delete(event.data.sessionID);
        sessionFor(event.data.sessionID).delete().catch(report);
        break;
      case "location.shutdown":
        if (event.location?.directory !== ctx.location.directory) break;
        project.isClosing = true;
        closeIfIdle(project);
    }
  }
}

export default { id: ID, effect } satisfies Plugin.Plugin;
