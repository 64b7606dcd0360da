// What belongs to one open project (a "location" to opencode), and outlives a rebuild of its plugins.

import type { Client, Context } from "../../sdk/node/src/index.ts";
import { newClient } from "./daemon.ts";
import type { Services } from "./internals.ts";

/** A call that runs under Outlast, in the foreground or the background. */
export interface Running {
  sessionID: string;
  tool: string;
  job: Context;
  /** The calls that it is making, if it is a script. */
  nested: Set<Context>;
}

export interface Project extends Services {
  /** Holds the leases of the project's calls. Once it is closed, they end as `interrupted`. */
  owner: Client;
  running: Map<string, Running>;
  /** How many calls a turn is waiting for. */
  foreground: number;
  /** What starts the clocks again, by the id of the prompt or form that stopped them. */
  pauses: Map<string, (() => void)[]>;
  /** The sessions that have had a turn here. Another opencode may be running the others. */
  sessions: Set<string>;
  /**
   * Those of them that are subagents. Their calls never move to the background by themselves, because a
   * subagent that got a placeholder would end its turn, and its parent would take that for its answer.
   */
  subagents: Set<string>;
  /** The endings that opencode has been given but no model has seen yet, as a message's id by its job's id. */
  unseen: Map<string, string>;
  isClosing: boolean;
  /** Whether the user has been told that a private service is missing. */
  hasWarned?: boolean;
}

// A rebuild may load this module anew, so the projects are not kept in a variable of its own.
const shared: typeof globalThis & { outlastProjects?: WeakMap<object, Project> } = globalThis;
const projects = (shared.outlastProjects ??= new WeakMap<object, Project>());

/** `key` is any object that opencode makes once for each project. */
export function projectFor(key: object): Project {
  const project = projects.get(key) ?? {
    owner: newClient(),
    running: new Map(),
    foreground: 0,
    pauses: new Map(),
    sessions: new Set(),
    subagents: new Set(),
    unseen: new Map(),
    isClosing: false,
  };
  projects.set(key, project);
  return project;
}

/** Stops a closing project's background calls, once no turn is waiting for a foreground one. */
export function closeIfIdle(project: Project): void {
  if (project.isClosing && project.foreground === 0) project.owner.close();
}
