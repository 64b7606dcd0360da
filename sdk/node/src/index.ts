export { type Client, connect } from "./client.ts";
export type { ConnectOptions } from "./daemon.ts";
export type { LogOptions, RestartOptions, WaitOptions } from "./jobs.ts";
export type { Batch, NoticeOptions } from "./notices.ts";
export { contextOf } from "./run.ts";
export type { Session } from "./session.ts";
export type { Stream } from "./signals.ts";
export { isFinal, JobError, OutlastError } from "./types.ts";
export type {
  Duration,
  Event,
  Job,
  JobOptions,
  JobState,
  LinePage,
  Notice,
  Outcome,
  Progress,
  Question,
  Report,
  Search,
  Status,
  ToolInfo,
  ToolResult,
} from "./types.ts";
export type { CallOptions, Context, Result, RunOptions, SpawnOptions, Work } from "./work.ts";
export type { WrapOptions } from "./wrap.ts";
