// `outlast setup claude` against the real Claude Code, driven through its JSON streams.

import { test, type TestContext } from "node:test";

import { eventually, installed } from "./harness.ts";
import { assertWoken, CALL, host, model, type Event } from "./hooked.ts";

const SHELL = "mcp__outlast__shell";

function reply(body: string): Event[] {
  const [content_block, delta, stop_reason] = body.includes('"type":"tool_result"')
    ? [{ type: "text", text: "" }, { type: "text_delta", text: "Noted." }, "end_turn"]
    : [
        { type: "tool_use", id: "toolu_1", name: SHELL, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(CALL) },
        "tool_use",
      ];
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = { id: `msg_${body.length}`, role: "assistant", model: "scripted", content: [], usage };
  return [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ];
}

async function converse(t: TestContext, ...commands: string[]) {
  const { world, start } = host(t);
  const { url, requests } = await model(t, "/v1/messages", reply);
  await world.outlast("setup", "claude").exits(0);
  const claude = start(
    installed(".bin/claude"),
    ["--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json", `--allowedTools=${SHELL}`],
    {
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: "scripted",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1",
      DISABLE_AUTOUPDATER: "1",
      DISABLE_TELEMETRY: "1",
    },
  );
  const results = () => claude.printed().filter((it) => it.type === "result");
  for (const [done, content] of [...commands, "Build it."].entries()) {
    claude.send({ type: "user", message: { role: "user", content } });
    await eventually(`${content} is answered`, () => results().length > done);
  }
  await assertWoken(world, results().at(-1).session_id, requests, () => results().length);
}

test("a job's ending wakes an idle Claude Code session with one notice", (t) => converse(t));

test("it is woken after /clear too, which gives the session a new id", (t) => converse(t, "/clear"));
