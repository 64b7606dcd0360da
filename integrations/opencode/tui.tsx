// The half of Outlast's plugin that runs in opencode's terminal UI: a badge, a list with cancel, and toasts.

import type { Plugin } from "@opencode/plugin/tui";
import { isFinal, type Job } from "../../sdk/node/src/index.ts";
import { cancelForUser, messageOf, opencodeID, watch } from "./daemon.ts";

/** The endings that get a toast. */
const FAILURES: Record<string, string> = {
  failed: "Job failed",
  timed_out: "Job timed out",
  interrupted: "Job interrupted",
};

function setup(ctx: Plugin.Context): Plugin.Cleanup {
  const stopped = new AbortController();
  const unfinished = trackJobs(ctx, stopped.signal);
  /** Those of a session and of its subagents. */
  const jobsOf = (sessionID: string | undefined) => {
    const family = sessionID ? [sessionID, ...ctx.data.session.family(sessionID)] : [];
    return unfinished().filter((job) => family.includes(opencodeID(job.session) ?? ""));
  };

  ctx.ui.slot({
    append: "prompt.footer.status",
    render(footer) {
      const counted = () => jobsOf(footer.sessionID).filter((job) => job.background);
      return (
        <text visible={counted().length > 0} flexShrink={0} fg={ctx.theme.text.feedback.info.base}>
          {badge(counted())}
        </text>
      );
    },
  });

  const run = () => {
    const route = ctx.ui.router.current();
    return showJobs(ctx, () => jobsOf(route.type === "session" ? route.sessionID : undefined));
  };
  const command = {
    id: "outlast.jobs",
    title: "Jobs",
    description: "List and cancel this session's jobs",
    run,
  };
  ctx.keymap.layer(() => ({
    mode: "global",
    commands: [{ ...command, group: "Session", palette: true, slash: { name: "jobs" } }],
  }));

  const unsubscribe = ctx.data.on("session.inbox.enqueued", ({ data: { sessionID, item } }) => {
    if (item.type !== "synthetic" || !ctx.data.session.get(sessionID)) return;
    const title = FAILURES[String(item.payload.metadata?.outlast)];
    if (title)
      ctx.ui.toast.show({ title, message: item.payload.description ?? "", variant: "error", sessionID });
  });

  return () => {
    stopped.abort();
    unsubscribe();
  };
}

function badge(jobs: Job[]): string {
  const waiting = jobs.filter(({ state }) => state === "waiting").length;
  return `${jobs.length} ${jobs.length === 1 ? "job" : "jobs"}${waiting ? ` (${waiting} waiting)` : ""} /jobs`;
}

function isShown(job: Job): boolean {
  return !isFinal(job.state) && !job.parent && job.tool !== "jobs" && opencodeID(job.session) !== undefined;
}

/** Gives a reactive list of the unfinished jobs of every session, the oldest first. */
function trackJobs(ctx: Plugin.Context, signal: AbortSignal): () => Job[] {
  const [store, update] = ctx.storage.memory<{ jobs: Record<string, Job> }>("jobs", {
    initial: { jobs: {} },
  });
  void watch(
    {
      async onStart(client) {
        const jobs = (await client.jobs()).filter(isShown).toReversed();
        update((draft) => (draft.jobs = Object.fromEntries(jobs.map((job) => [job.id, job]))));
      },
      onEvent(event) {
        if (event.type !== "job") return;
        const { job } = event;
        update((draft) => (isShown(job) ? (draft.jobs[job.id] = job) : delete draft.jobs[job.id]));
      },
    },
    signal,
  );
  return () => Object.values(store.jobs);
}

async function showJobs(ctx: Plugin.Context, jobs: () => Job[]): Promise<void> {
  if (jobs().length === 0) return ctx.ui.toast.show({ message: "This session has no running jobs." });
  const choice = ctx.ui.dialog.select({
    title: "Jobs",
    placeholder: "Choose one to cancel it",
    get options() {
      return jobs().map((job) => ({
        title: shorten(job.title, 44),
        description: obstacleOf(job, jobs()) ?? progressOf(job),
        footer: standing(job),
        value: job.id,
      }));
    },
  });
  ctx.ui.dialog.set({ size: "large" });
  const chosen = await choice;
  const job = jobs().find(({ id }) => id === chosen);
  if (!job) return;
  const label = { confirm: "Cancel job", cancel: "Keep it" };
  if (!(await ctx.ui.dialog.confirm({ title: "Cancel this job?", message: job.title, label }))) return;
  await cancelForUser(job).catch((error: unknown) =>
    ctx.ui.toast.show({ title: "Cannot cancel the job", message: messageOf(error), variant: "error" }),
  );
}

function shorten(text: string, length: number): string {
  const characters = Array.from(text);
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : text;
}

/** What a job waits for, if it does. Other jobs go by their titles, as in the list. */
function obstacleOf({ questions, waits_for }: Job, listed: Job[]): string | undefined {
  if (questions.length > 0) return "· needs your answer in `outlast top`";
  if (!waits_for) return undefined;
  const { jobs, queue, place } = waits_for;
  const titles = jobs.map((id) => shorten(listed.find((job) => job.id === id)?.title ?? id, 24));
  if (titles.length > 0) return `· after ${titles.join(", ")}`;
  return queue ? `· ${place ? `place ${place} ` : ""}in the queue ${queue}` : undefined;
}

function progressOf({ progress }: Job): string {
  const { message, done, total } = progress ?? {};
  const count =
    typeof done === "number" ? [done, total].filter((number) => typeof number === "number").join("/") : "";
  const words = [count, message].filter(Boolean).join(" ");
  return words && `· ${words}`;
}

/** How long a job has run, or why it is not running. */
function standing({ state, started_at }: Job): string {
  if (state !== "running") return state;
  const seconds = Math.max(0, Math.round((Date.now() - Date.parse(started_at)) / 1000));
  return seconds < 120 ? `${seconds}s` : `${Math.floor(seconds / 60)}m`;
}

export default { id: "outlast", setup } satisfies Plugin.Definition;
