// The daemon's JSON, under short names.

import type { components } from "./schema.ts";

export type Schemas = components["schemas"];
export type Event = Schemas["Event"];
export type Job = Schemas["Job"];
export type JobState = Schemas["JobState"];
export type LinePage = Schemas["LinePage"];
export type Notice = Schemas["Notice"];
export type Progress = Schemas["Progress"];
export type Question = Schemas["Question"];
export type Report = Schemas["Report"];
export type Search = Schemas["Search"];
export type Status = Schemas["Status"];
export type ToolInfo = Schemas["ToolInfo"];
export type ToolResult = Schemas["ToolResult"];

/** A job's result: its text, or that with `structured`, `files` and `metadata`. */
export type Result = string | Schemas["PartialToolResult"];

/** What a call returns: a job that has ended, or that goes on without its caller. */
export interface Outcome {
  job: Job;
  /** What to show a model: the result, or the placeholder. */
  text: string;
  /** What the daemon's tool gave back. `spawn` leaves it out; use `Session.report` there. */
  result: ToolResult | null;
  /** Whether the job has ended. If it has not, a notice will report its ending. */
  finished: boolean;
}

/** Whether a job in this state has ended. */
export function isFinal(state: JobState): boolean {
  return state !== "running" && state !== "waiting" && state !== "stopping";
}

/** Takes apart a reply that has the job's fields and `text` side by side. */
export function toOutcome(reply: Job & { text: string } & Partial<Report & Schemas["Renewed"]>): Outcome {
  const { text, result = null, output: _output, answered: _answered, ...job } = reply;
  return { job, text, result, finished: isFinal(job.state) };
}
