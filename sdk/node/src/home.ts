// Finding the daemon's socket, and starting the daemon, as the command line does.

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, isAbsolute, join } from "node:path";

import { hasCode, OutlastError } from "./errors.ts";
import { isHeld } from "./pipe.ts";

/** The longest path that a Unix socket's address holds. */
const MAX_SOCKET_PATH = process.platform === "linux" ? 107 : 103;

export function defaultDirectory(): string {
  const { OUTLAST_DIR, XDG_STATE_HOME = "" } = process.env;
  return OUTLAST_DIR || join(isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : stateHome(), "outlast");
}

function stateHome(): string {
  if (process.platform !== "win32") return join(homedir(), ".local/state");
  const { LOCALAPPDATA = "" } = process.env;
  return isAbsolute(LOCALAPPDATA) ? LOCALAPPDATA : join(homedir(), "AppData/Local");
}

export function mayAutostart(): boolean {
  return ["", "0"].includes(process.env.OUTLAST_NO_AUTOSTART ?? "");
}

/**
 * The path of the directory's socket, or undefined if there is none. Calls carry the whole environment,
 * so a socket that another user could have put there is refused.
 */
export function findSocket(directory: string): string | undefined {
  if (process.platform === "win32") {
    const file = join(directory, "daemon.sock");
    return isHeld(file) ? file : undefined;
  }
  try {
    const real = realpathSync(directory);
    checkIsOurs(real, 0o022);
    let socket = join(real, "daemon.sock");
    if (Buffer.byteLength(socket) > MAX_SOCKET_PATH) {
      const short = `/tmp/outlast-${process.geteuid?.()}`;
      checkIsOurs(short, 0o022);
      socket = join(short, `${createHash("sha256").update(real).digest("hex").slice(0, 32)}.sock`);
    }
    checkIsOurs(socket, 0);
    return socket;
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENOTDIR")) return undefined;
    throw error;
  }
}

function checkIsOurs(path: string, forbiddenMode: number): void {
  const { uid, mode } = statSync(path);
  const refuse = (why: string) => new OutlastError("bad_directory", `cannot use ${path}: ${why}`);
  if (uid !== process.geteuid?.()) throw refuse(`it belongs to another user (uid ${uid})`);
  if (mode & forbiddenMode) throw refuse("other users can write to it");
}

/**
 * Resolves once a daemon listens. `outlast status` starts it, under the file lock that lets only one of
 * many clients do so. Node cannot take such a lock itself.
 */
export function startDaemon(program: string, directory: string, signal: AbortSignal): Promise<void> {
  const env = { ...process.env };
  for (const name of ["NO_AUTOSTART", "SESSION", "CONVERSATION", "JOB"]) delete env[`OUTLAST_${name}`];
  // The working directory may have been deleted, so it is used only where the program's path needs it.
  const cwd = basename(program) !== program && !isAbsolute(program) ? undefined : "/";
  const options = { env, cwd, signal, windowsHide: true };
  return new Promise((resolve, reject) => {
    execFile(program, ["--dir", directory, "status"], options, (error, _stdout, stderr) => {
      if (!error) return resolve();
      const why = hasCode(error, "ENOENT")
        ? `there is no program \`${program}\`; install Outlast, or set OUTLAST_BIN`
        : stderr.trim().replace(/^outlast: (cannot start the daemon: )?/, "") || error.message;
      reject(new OutlastError("cannot_start", `cannot start the daemon: ${why}`, { cause: error }));
    });
  });
}
