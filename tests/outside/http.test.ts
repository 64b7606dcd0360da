// The OpenAPI document, proved by a client whose types are generated from a running daemon's.

import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { installed, World } from "./harness.ts";
import { fetchOver } from "./http/socket.ts";

const CLIENT = join(import.meta.dirname, "http");

test("the client's tests fit the types that are generated from the document", async (t) => {
  const world = new World(t);
  const { socket } = await world.json<{ socket: string }>("status");
  const document = await fetchOver(socket)(new Request("http://outlast/v1/openapi.json"));
  fs.writeFileSync(world.path("openapi.json"), await document.text());

  const run = (script: string, ...args: string[]) =>
    world.spawn(process.execPath, installed(script), ...args).exits(0);
  await run("openapi-typescript/bin/cli.js", "openapi.json", "--output", join(CLIENT, "generated.d.ts"));
  await run("typescript/bin/tsc", "--project", CLIENT);
});

// By a computed name, so that `tsc` does not follow it before the types exist.
await import(join(CLIENT, "operations.ts"));
