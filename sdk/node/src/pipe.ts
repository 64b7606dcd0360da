// On Windows the daemon listens on a named pipe. Where its socket would be, a small file holds the pipe's
// name, and the daemon keeps that file open.

import { closeSync, openSync, type readFileSync } from "node:fs";

import { hasCode } from "./errors.ts";

/** libuv's flag for opening a file that nobody else may have open. */
const UV_FS_O_EXLOCK = 0x1000_0000;

/**
 * What to connect to, or undefined if there is no daemon. The lease thread runs this function from its
 * text, so it must use nothing else of this module.
 */
export function addressOf(socket: string, read: typeof readFileSync): string | undefined {
  if (process.platform !== "win32") return socket;
  try {
    const name = read(socket, "utf8");
    return name.startsWith("\\\\.\\pipe\\") ? name : undefined;
  } catch {
    return undefined;
  }
}

/** Whether a daemon has the file open. One left from a power cut may name a pipe that another user owns. */
export function isHeld(file: string): boolean {
  // Bun is not known to pass that flag on.
  if (process.versions.bun) return true;
  try {
    closeSync(openSync(file, UV_FS_O_EXLOCK));
    return false;
  } catch (error) {
    return hasCode(error, "EBUSY");
  }
}
