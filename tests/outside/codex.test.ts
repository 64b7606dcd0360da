// `outlast setup codex` against the real Codex, driven through its app server.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { test } from "node:test";

import { eventually, installed } from "./harness.ts";
import { assertWoken, CALL, host, model } from "./hooked.ts";

test("a job's ending wakes an idle Codex thread with one notice", async (t) => {
  const { world, start } = host(t);
  const { url, requests } = await model(t, "/responses", (body) => {
    const item = body.includes('"function_call_output"')
      ? { type: "message", role: "assistant", content: [{ type: "output_text", text: "Noted." }] }
      : { type: "function_call", call_id: "call_1", namespace: "mcp__outlast", name: "shell", arguments: JSON.stringify(CALL) };
    return [
      { type: "response.output_item.done", item },
      { type: "response.completed", response: { id: "response" } },
    ];
  });
  const CODEX_HOME = world.path("home/.codex");
  fs.mkdirSync(CODEX_HOME);
  fs.writeFileSync(
    `${CODEX_HOME}/config.toml`,
    `model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { daemon_auto_start = false, daemon_updates = false, plugins = false, apps = false }
model_providers.scripted = { name = "scripted", base_url = "${url}" }

[mcp_servers.outlast]
default_tools_approval_mode = "approve"
required = true
`,
  );
  await world.outlast("setup", "codex").exits(0);

  const codex = start(installed(".bin/codex"), ["app-server"], { CODEX_HOME });
  async function ask(method: string, params: object) {
    codex.send({ id: method, method, params });
    const reply = await eventually(method, () => codex.printed().find((it) => it.id === method));
    assert.equal(reply.error, undefined);
    return reply.result;
  }
  await ask("initialize", { clientInfo: { name: "test", version: "0" } });
  codex.send({ method: "initialized" });

  // What a person does in /hooks.
  const [hook] = (await ask("hooks/list", { cwds: [world.root] })).data[0].hooks;
  assert.equal(hook.trustStatus, "untrusted");
  const value = { [hook.key]: { trusted_hash: hook.currentHash } };
  await ask("config/value/write", { keyPath: "hooks.state", mergeStrategy: "upsert", value });

  const { thread } = await ask("thread/start", { cwd: world.root });
  await ask("turn/start", { threadId: thread.id, input: [{ type: "text", text: "Build it." }] });
  const turns = () => codex.printed().filter((it) => it.method === "turn/completed").length;
  await assertWoken(world, thread.id, requests, turns);
});
