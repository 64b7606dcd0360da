#!/usr/bin/env node
// The `outlast` command of the npm package. It runs the platform's program, and ends as that does.

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { isatty } from "node:tty";

import { packagedProgram, PLATFORM_PACKAGE } from "../dist/packaged.js";

/** Exits as Outlast does when the failure is its own and not a job's. */
function fail(message) {
  console.error(`outlast: ${message}`);
  process.exit(125);
}

const program =
  packagedProgram() ??
  fail(
    `the package ${PLATFORM_PACKAGE} is not installed. Put its tarball beside Outlast's, ` +
      "and install again without --omit=optional",
  );
const child = spawn(program, process.argv.slice(2), { stdio: "inherit" });

// Signals are passed on, with two exceptions. A terminal sends Ctrl-C to the program itself, which would
// count our copy as a second press. On Windows, every signal comes from the console, and passing one on
// would kill the program outright.
const isWindows = process.platform === "win32";
const hasTerminal = [0, 1, 2].some(isatty);
const fromKeys = hasTerminal ? ["SIGINT", "SIGQUIT"] : [];
const signals = isWindows ? ["SIGINT", "SIGBREAK"] : ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"];
for (const signal of signals) {
  process.on(signal, () => {
    if (!isWindows && !fromKeys.includes(signal)) child.kill(signal);
  });
}

// `run` and `wait` answer Ctrl-Z by exiting, and other verbs by stopping. Node is not told that a child
// has stopped, so this stops too if the program is still there after a moment.
if (!isWindows) {
  process.on("SIGTSTP", () => {
    if (!hasTerminal) child.kill("SIGTSTP");
    setTimeout(() => process.kill(process.pid, "SIGSTOP"), 1000);
  });
  process.on("SIGCONT", () => child.kill("SIGCONT"));
}

child.on("error", (error) => fail(`cannot run ${program}: ${error.message}`));
child.on("exit", (code, signal) => {
  if (signal) {
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  }
  // Node ignores some signals, such as SIGPIPE, and so may still be here.
  process.exit(code ?? 128 + constants.signals[signal]);
});
