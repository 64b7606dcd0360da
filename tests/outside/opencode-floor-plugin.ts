// For opencode-bench-shell.ts: the least that a plugin must do to run a command as a job. It offers the model
// the `jobs` tool, asks whether the daemon answers, puts bare_job.c in the shell's place, and
// acknowledges the ending afterwards.

import type { Plugin } from "@opencode/plugin/effect";
import { Effect } from "effect";
import { createConnection } from "node:net";

const DIRECTORY = process.env.FLOOR_DIRECTORY;

function request(commits: boolean): Promise<unknown> {
  const body = JSON.stringify({ commits });
  const head = `POST / HTTP/1.0\r\ncontent-type: application/json\r\ncontent-length: ${body.length}`;
  const socket = createConnection(`${DIRECTORY}/socket`, () => socket.write(`${head}\r\n\r\n${body}`));
  return new Promise((resolve, reject) => socket.resume().on("end", resolve).on("error", reject));
}

const effect = Effect.fnUntraced(function* (ctx: Plugin.Context) {
  const { name, description, parameters: input } = JSON.parse(process.env.FLOOR_TOOL ?? "");
  const execute = () => Effect.die("the benchmark never calls it");
  yield* ctx.tool.transform((tools) =>
    tools.add({ name, description, input, options: { codemode: false }, execute }),
  );
  yield* ctx.shell.hook("create.before", (shell) =>
    Effect.promise(async () => {
      await request(false);
      shell.shell = `${DIRECTORY}/bash`;
    }),
  );
  yield* ctx.tool.hook("execute.after", () => Effect.sync(() => void request(true)));
});

export default { id: "floor", effect } satisfies Plugin.Plugin;
