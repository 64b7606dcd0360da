// The model's `jobs` tool. The daemon's tool of that name does the work, except for opencode's subagents.

import type { Plugin } from "@opencode/plugin";
import type { Info, Result } from "@opencode/plugin/promise/tool";
import { isFinal } from "../../sdk/node/src/index.ts";
import { messageOf, sessionFor } from "./daemon.ts";
import {
  backgroundSubagents,
  cancelSubagent,
  type JobService,
  onBackgroundKey,
  waitForSubagent,
} from "./internals.ts";
import type { Project } from "./project.ts";
import { planRestart } from "./restart.ts";
import { shownResult } from "./results.ts";

const DEFAULT_WAIT_SECONDS = 600;
/** A timer cannot be set for much longer. */
const MAX_WAIT_SECONDS = 24 * 24 * 3600;

const DESCRIPTION = `Looks at and controls your background work: shell commands, scripts, tool calls and subagents. \
You do not need it to learn how they end: that comes as a notice by itself, so never call it in a loop.

- list: what is unfinished, with its progress.
- output: a job's latest output or its result, or a subagent's latest message. With \`grep\` or \`offset\`, \
it searches or pages through all of a job's log and result.
- wait: blocks until it ends. Use it only when you can do nothing else without the result.
- restart: stops a shell command if it runs, and starts it again in the background with the same options.
- cancel: stops it, with every process that it started.`;

const ACTIONS = ["list", "output", "wait", "restart", "cancel"] as const;

const INPUT = {
  type: "object",
  properties: {
    action: { type: "string", enum: ACTIONS },
    id: {
      type: "string",
      description: "The job's id, or the subagent's sessionID. Every action but `list` needs it.",
    },
    all: { type: "boolean", description: "For `list`: include the jobs that ended earlier." },
    lines: {
      type: "integer",
      description: "For `output`: only this many last lines, or with `offset` this many from there.",
    },
    grep: { type: "string", description: "For `output`: only the lines that match this regular expression." },
    offset: {
      type: "integer",
      description: "For `output`: start after this many lines. 0 gives the first page.",
    },
    seconds: {
      type: "number",
      description: `For \`wait\`: give up after this long. The default is ${DEFAULT_WAIT_SECONDS}.`,
    },
  },
  required: ["action"],
} as const;

interface Input {
  action: (typeof ACTIONS)[number];
  id?: string;
  all?: boolean;
  lines?: number;
  grep?: string;
  offset?: number;
  seconds?: number;
}

interface Request extends Input {
  sessionID: string;
  /** Aborted when a wait should give up. */
  limit: AbortSignal;
}

export function jobsTool(ctx: Plugin.Context, project: Project): Info {
  return {
    name: "jobs",
    description: DESCRIPTION,
    input: INPUT,
    options: { codemode: false },
    async execute(input: Input, { sessionID, signal }) {
      const { jobs } = project;
      // The daemon's tool has more actions, such as `send`, which would bypass opencode's permission rules.
      if (!ACTIONS.includes(input.action))
        throw new Error(`\`action\` must be one of ${ACTIONS.join(", ")}.`);
      if (input.action === "list") return list(jobs, sessionID, input.all);
      const { id, action, seconds } = input;
      if (!id) throw new Error(`\`${action}\` needs the job's \`id\`.`);
      if (action === "wait" && seconds && seconds < 0) throw new Error("`seconds` cannot be negative.");

      const moved = new AbortController();
      const describe = () => ({ sessionID, type: "jobs", title: `${action} ${id}` });
      const unlist =
        jobs && action === "wait" ? onBackgroundKey(jobs, describe, () => moved.abort()) : undefined;
      const patience = Math.min(seconds && seconds > 0 ? seconds : DEFAULT_WAIT_SECONDS, MAX_WAIT_SECONDS);
      const limit = AbortSignal.any([signal, moved.signal, AbortSignal.timeout(Math.ceil(patience * 1000))]);
      const request = { ...input, sessionID, limit };
      try {
        return await (jobs && id.startsWith("ses_")
          ? actOnSubagent(ctx, jobs, id, request)
          : actOnJob(project, id, request));
      } finally {
        unlist?.();
      }
    },
  };
}

async function callDaemon(sessionID: string, input: object): Promise<Result> {
  const outcome = await sessionFor(sessionID).call("jobs", input);
  if (outcome.job.state !== "succeeded") throw new Error(outcome.job.error ?? outcome.text);
  return { content: shownResult(outcome) };
}

async function list(
  jobs: JobService | undefined,
  sessionID: string,
  all: boolean | undefined,
): Promise<Result> {
  const subagents = jobs ? await backgroundSubagents(jobs, sessionID) : [];
  const lines = subagents.map(
    (each) => `${each.childSessionID} subagent \`${each.description}\` is running.`,
  );
  try {
    const { text, result } = await sessionFor(sessionID).call("jobs", { action: "list", all });
    const listed = result?.structured as { jobs?: unknown[] } | undefined;
    if (lines.length === 0 || listed?.jobs?.length !== 0) lines.unshift(text);
  } catch (error) {
    lines.unshift(`Outlast's jobs cannot be listed: ${messageOf(error)}`);
  }
  return { content: lines.join("\n") };
}

async function actOnJob(
  project: Project,
  id: string,
  { action, lines, grep, offset, sessionID, limit }: Request,
): Promise<Result> {
  if (action === "output" || action === "cancel")
    return callDaemon(sessionID, { action, id, lines: lines && lines > 0 ? lines : undefined, grep, offset });
  // The daemon's tool refuses another session's job, which a plain wait or restart would not.
  await callDaemon(sessionID, { action: "output", id, lines: 1 });
  const session = sessionFor(sessionID);
  if (action === "restart") {
    if (!project.tools || !project.jobs) throw new Error("This version of opencode cannot restart a job.");
    return planRestart(await session.report(id));
  }
  try {
    const outcome = await session.wait(id, { signal: limit });
    // The job ended while the model was making this call, so its notice will come right after this result.
    if (project.unseen.has(outcome.job.id))
      return { content: `${outcome.job.id} has ended. Its notice follows.` };
    return { content: shownResult(outcome) };
  } catch (error) {
    if (!limit.aborted) throw error;
    const job = await session.report(id);
    return {
      content: `${job.id} is ${job.state}. Its notice will come${isFinal(job.state) ? "" : " when it ends"}.`,
    };
  }
}

/** opencode reports a subagent's ending itself, so this never repeats the result. */
async function actOnSubagent(
  ctx: Plugin.Context,
  jobs: JobService,
  id: string,
  request: Request,
): Promise<Result> {
  const { action, sessionID, limit } = request;
  const child = await ctx.session.get({ sessionID: id }).catch(() => undefined);
  if (child?.parentID !== sessionID) throw new Error(`${id} is no subagent of this session.`);
  if (action === "restart") throw new Error(`${id} is a subagent, and only a shell job can be restarted.`);
  const isRunning = async () =>
    (await backgroundSubagents(jobs, sessionID)).some((each) => each.childSessionID === id);

  if (action === "cancel") {
    if (!(await isRunning())) return { content: `There was nothing to stop: ${id} is not running.` };
    await cancelSubagent(jobs, id);
    await ctx.session.interrupt({ sessionID: id });
    return { content: `${id} was cancelled.` };
  }
  if (action === "wait" && (await isRunning())) {
    await waitForSubagent(jobs, id, limit);
    const news = (await isRunning())
      ? "is running. Its report will come when it ends"
      : "has ended. Its report follows";
    return { content: `${id} ${news}.` };
  }
  const messages = await ctx.session.context({ sessionID: id });
  const parts = messages.flatMap((message) => (message.type === "assistant" ? message.content : []));
  const latest = parts.findLast((part) => part.type === "text")?.text ?? "It has written nothing yet.";
  return { content: `${latest}\n[${id} ${(await isRunning()) ? "is running" : "has ended"}.]` };
}
