// The package's public names.

export { type Client, connect } from "./client.ts";
export type { ConnectOptions } from "./daemon.ts";
export { JobError, OutlastError } from "./errors.ts";
export type { Batch } from "./notices.ts";
export type {
  CallOptions,
  Duration,
  LogOptions,
  NoticeOptions,
  RestartOptions,
  RunOptions,
  SpawnOptions,
  WaitOptions,
} from "./options.ts";
export { contextOf } from "./run.ts";
export type { Session } from "./session.ts";
export type { Stream } from "./stream.ts";
export { isFinal } from "./types.ts";
export type {
  Event,
  Job,
  JobState,
  LinePage,
  Notice,
  Outcome,
  Progress,
  Question,
  Report,
  Result,
  Search,
  Status,
  ToolInfo,
  ToolResult,
} from "./types.ts";
export type { Context, Work } from "./work.ts";
export type { WrapOptions } from "./wrap.ts";
