// pi's own bash tool, with each command run as a job. pi still displays, shortens and describes the output.

import { setTimeout as sleep } from "node:timers/promises";

import {
  type BashOperations,
  createBashToolDefinition,
  createLocalBashOperations,
  type ExtensionAPI,
  type ExtensionContext,
  getShellConfig,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { matchesKey } from "@earendil-works/pi-tui";
import { Type } from "typebox";

import { type CallOptions, type Job, OutlastError } from "../../sdk/node/src/index.ts";
import { type Link, PATIENCE_MS } from "./link.ts";

const WITH_NOTICES = `Set \`background\` for servers, watchers and anything slow that your next step does not need. \
A command that runs long moves there by itself. You then get a job id, and one notice when it ends. Never poll, \
sleep or append \`&\`: go on with other work, or end your turn and the notice will wake you.`;
const IN_PRINT_MODE = `Set \`background\` for servers and watchers, and you get a job id. Nothing wakes you once \
your turn has ended, so wait for any result that you need with the \`jobs\` tool.`;

/** These codes mean that the daemon is broken and that nothing ran. pi then runs the command itself. */
const OUT_OF_ORDER = new Set(["storage", "system", "unknown_tool"]);

/** Thrown through pi's tool to replace its result with Outlast's text, such as a placeholder. */
class OutlastResult extends Error {}

export function takeOverBash(pi: ExtensionAPI, ctx: ExtensionContext, link: Link): void {
  // Another extension's bash may run in a sandbox or on another machine, so it is left alone.
  const isPisOwn = pi
    .getAllTools()
    .some((tool) => tool.name === "bash" && tool.sourceInfo.source === "builtin");
  if (!isPisOwn) return;

  const foreground = new Set<AbortController>();
  ctx.ui.onTerminalInput((keys) => {
    // With no command to move, Ctrl-B keeps its meaning in the editor.
    if (foreground.size === 0 || !matchesKey(keys, "ctrl+b")) return undefined;
    for (const detach of foreground) detach.abort();
    return { consume: true };
  });

  const own = createBashToolDefinition(ctx.cwd);
  const background = Type.Optional(Type.Boolean({ description: "Return at once with a job id" }));
  pi.registerTool({
    name: own.name,
    label: own.label,
    description: `${own.description}\n\n${ctx.hasUI ? WITH_NOTICES : IN_PRINT_MODE}`,
    promptSnippet: own.promptSnippet,
    promptGuidelines: own.promptGuidelines,
    parameters: Type.Object({ ...own.parameters.properties, background }),
    outputSchema: own.outputSchema,
    constrainedSampling: own.constrainedSampling,
    defaultActive: pi.getActiveTools().includes("bash"),
    async execute(callId, input, signal, onUpdate, toolContext) {
      // A command must stay in the foreground in print mode, which would exit without its result, and when a
      // script calls it. The id of a script's call ends in `/N`.
      const mayMove = ctx.hasUI && !/\/\d+$/.test(callId);
      const detach = new AbortController();
      const options = {
        callId,
        background: input.background,
        backgroundAfter: mayMove ? undefined : 0,
        detachSignal: detach.signal,
      };
      const settings = SettingsManager.inMemory(pi.getSettings());
      const tool = createBashToolDefinition(ctx.cwd, {
        commandPrefix: settings.getShellCommandPrefix(),
        spawnHook: (spawn) => ({ ...spawn, env: { ...spawn.env, ...link.env } }),
        operations: asJob(link, settings.getShellPath(), input.command, options),
      });
      if (mayMove) foreground.add(detach);
      try {
        return await tool.execute(callId, input, signal, onUpdate, toolContext);
      } catch (error) {
        if (!(error instanceof OutlastResult)) throw error;
        return { content: [{ type: "text", text: error.message }], details: undefined };
      } finally {
        foreground.delete(detach);
      }
    },
  });
}

/** Runs one command as a job, or as pi does by itself if Outlast cannot. */
function asJob(
  link: Link,
  shellPath: string | undefined,
  title: string,
  options: CallOptions,
): BashOperations {
  return {
    async exec(script, cwd, call) {
      const { onData, signal, timeout, env } = call;
      const withoutOutlast = () => {
        if (options.background)
          onData(Buffer.from("[Outlast is out of order, so this ran in the foreground.]\n"));
        return createLocalBashOperations({ shellPath }).exec(script, cwd, call);
      };
      if (!(await link.reach())) return withoutOutlast();

      const over = new AbortController();
      let copied: Promise<boolean> | undefined;
      const copyLog = async ({ id }: Job) => {
        for await (const text of link.session.logs(id, { follow: true, signal: over.signal })) {
          onData(Buffer.from(text));
        }
        return true;
      };
      const { shell, args } = getShellConfig(shellPath);
      const input = { argv: [shell, ...args, script], description: title };
      const outcome = link.session.call("shell", input, {
        ...options,
        cwd,
        env,
        signal,
        timeout: timeout && timeout * 1000,
        onLaunch: (job) => (copied = copyLog(job).catch(() => false)),
      });
      try {
        const { job, text, finished } = await Promise.race([outcome, givenUp(signal, over.signal)]);
        if (!finished || options.background) throw new OutlastResult(text);
        const exitCode = job.signal === null ? job.exit_code : 128 + job.signal;
        const ranItsCourse = job.state === "succeeded" || job.state === "failed";
        if (ranItsCourse && exitCode !== null && (await copied)) return { exitCode };
        throw job.state === "succeeded" ? new OutlastResult(text) : new Error(text);
      } catch (error) {
        // pi recognises an Esc by this exact message.
        if (signal?.aborted) throw new Error("aborted", { cause: error });
        if (copied || !(error instanceof OutlastError && OUT_OF_ORDER.has(error.code))) throw error;
        link.warn(error);
        return await withoutOutlast();
      } finally {
        over.abort();
      }
    },
  };
}

/** Rejects some time after an Esc, so that a daemon which has stopped answering cannot hold pi up. */
function givenUp(escape: AbortSignal | undefined, over: AbortSignal): Promise<never> {
  return new Promise((_, reject) => {
    const wait = () => sleep(PATIENCE_MS, undefined, { signal: over }).then(reject, () => {});
    escape?.addEventListener("abort", wait, { signal: over });
  });
}
