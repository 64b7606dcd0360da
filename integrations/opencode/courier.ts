// Brings each notice to its session, as a synthetic message.

import type { Plugin } from "@opencode/plugin";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client, Job, Notice } from "../../sdk/node/src/index.ts";
import { SCRIPT } from "./calls.ts";
import { opencodeID, outlast, report, sessionFor, watch } from "./daemon.ts";
import type { Project } from "./project.ts";
import { isNeedless, onJobChange } from "./shell.ts";

const RETRY_MS = 5_000;

export class Courier {
  readonly #ctx: Plugin.Context;
  readonly #project: Project;
  readonly #signal: AbortSignal;
  /** The sessions that are being followed, and whether each was asked for again meanwhile. */
  readonly #followed = new Map<string, boolean>();
  readonly #linked = new Set<string>();
  #hasStarted = false;

  constructor(ctx: Plugin.Context, project: Project, signal: AbortSignal) {
    this.#ctx = ctx;
    this.#project = project;
    this.#signal = signal;
  }

  /** Follows each session from the moment that it has a background job or a notice. */
  async run(): Promise<void> {
    // Start a daemon, which finds the jobs that ended while none was running.
    await outlast.status().catch(report);
    await watch(
      {
        onStart: (client) => this.#catchUp(client),
        onEvent: (event) => {
          if (event.type === "notice") void this.#onNotice(event.notice);
          if (event.type !== "job") return;
          this.#onJob(event.job);
          if (event.job.background) this.#followIfKnown(event.job.session);
        },
      },
      this.#signal,
    );
  }

  /** Passes on a session's notices for as long as more can come. */
  follow(sessionID: string): void {
    const isFollowed = this.#followed.has(sessionID);
    this.#followed.set(sessionID, true);
    if (!isFollowed) void this.#follow(sessionID);
  }

  async #catchUp(client: Client): Promise<void> {
    const jobs = await client.jobs();
    for (const job of jobs) this.#onJob(job);
    for (const session of new Set([
      ...jobs.map((job) => job.session),
      ...(await client.sessionsWithNotices()),
    ])) {
      const sessionID = opencodeID(session);
      if (sessionID && (!this.#hasStarted || this.#project.sessions.has(sessionID))) this.follow(sessionID);
    }
    this.#hasStarted = true;
  }

  #onJob(job: Job): void {
    const sessionID = opencodeID(job.session);
    if (sessionID && this.#project.sessions.has(sessionID))
      onJobChange(job, !this.#project.subagents.has(sessionID));
  }

  /** A foreground command's notice is needless. It is acknowledged here, without following its session. */
  async #onNotice(notice: Notice): Promise<void> {
    try {
      if (await isNeedless(notice)) return await outlast.session(notice.session).ack([notice.id]);
    } catch (error) {
      report(error);
    }
    this.#followIfKnown(notice.session);
  }

  #followIfKnown(session: string): void {
    const sessionID = opencodeID(session);
    if (sessionID && this.#project.sessions.has(sessionID)) this.follow(sessionID);
  }

  async #follow(sessionID: string): Promise<void> {
    while (this.#followed.get(sessionID) && !this.#signal.aborted && (await this.#isHere(sessionID))) {
      this.#followed.set(sessionID, false);
      await this.#deliverAll(sessionID).catch(async (error: unknown) => {
        report(error);
        this.#followed.set(sessionID, true);
        await sleep(RETRY_MS, undefined, { ref: false });
      });
    }
    this.#followed.delete(sessionID);
  }

  #isHere(sessionID: string): Promise<boolean> {
    return this.#ctx.session.get({ sessionID }).then(
      (session) => session.location.directory === this.#ctx.location.directory,
      () => false,
    );
  }

  async #deliverAll(sessionID: string): Promise<void> {
    const session = sessionFor(sessionID);
    // `outlast mcp` keeps this conversation's jobs under opencode's own id.
    if (!this.#linked.has(sessionID)) await session.link(sessionID);
    this.#linked.add(sessionID);
    for await (const batch of session.notices({ wanted: "any", stay: false, signal: this.#signal })) {
      const endings = batch.notices.filter(({ kind }) => kind === "completed");
      for (const notice of endings) this.#project.unseen.set(notice.job, messageID(notice));
      for (const notice of batch.notices) {
        if (await isNeedless(notice)) this.#project.unseen.delete(notice.job);
        else await this.#deliver(sessionID, notice);
      }
      await batch.ack();
    }
  }

  async #deliver(sessionID: string, notice: Notice): Promise<void> {
    const job = await sessionFor(sessionID)
      .report(notice.job)
      .catch(() => undefined);
    const message = { sessionID, id: messageID(notice), text: notice.text, resume: notice.wake };
    await this.#ctx.session.synthetic({ ...message, ...appearance(notice, job) });
  }
}

/** opencode drops a message with a known id. So a notice that comes again after a crash is shown only once. */
function messageID(notice: Notice): string {
  return `msg_${notice.id}`;
}

/** opencode draws these two states as "finished" and "failed", and prints any other word as it is. */
const STATES: Record<string, string> = {
  succeeded: "completed",
  failed: "error",
  timed_out: "timed out",
  ready: "is ready",
  matched: "printed a match",
  stalled: "waits for input",
  question: "waits for an answer",
};

/** Makes the UI draw a notice as it does its own: "↳ Shell finished · make test". */
function appearance(notice: Notice, job: Job | undefined) {
  const news = notice.kind === "completed" ? notice.state : notice.kind;
  const tool = job?.tool ?? "job";
  const label = tool === SCRIPT ? "script" : "tool";
  const source: Record<string, string> =
    tool === "shell" ? { source: "shell" } : { source: "subagent", agent: label };
  return {
    description: job?.title ?? notice.job,
    metadata: { ...source, state: STATES[news] ?? news, outlast: news },
  };
}
