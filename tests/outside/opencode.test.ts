// The plugin inside the real opencode, and what opencode does without it.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { describe, test } from "node:test";
import { eventually, isAlive, type Job } from "./harness.ts";
import { Opencode } from "./opencode-host.ts";

/** Prints before and after a gate, and exits 7. It also ends if its test's files are removed. */
const GATED =
  "echo $((40 + 1))st; echo $$ >> pid; while [ -e pid -a ! -e gate ]; do sleep 0.02; done; echo $((40 + 2))nd; exit 7";

/** Each wait has a limit of its own, and a suite starts opencode many times. */
const SUITE = { concurrency: 2, timeout: 600_000 };

async function started(host: Opencode): Promise<number> {
  return Number(await eventually("the command starts", () => host.world.read("project/pid")));
}

async function inBackground(host: Opencode): Promise<number> {
  await host.result({ command: GATED, background: true });
  return started(host);
}

async function movedByTheUser(host: Opencode): Promise<void> {
  await host.call({ command: GATED });
  await started(host);
  // The command can start a moment before opencode lists it as one that blocks the session.
  await eventually("the call returns", () => host.post("background").then(() => host.results().length));
  await host.idle();
}

async function finish(host: Opencode): Promise<void> {
  const pid = await started(host);
  fs.writeFileSync(host.world.path("project/gate"), "");
  await gone(pid);
}

function gone(pid: number): Promise<unknown> {
  return eventually("the command is gone", () => !isAlive(pid));
}

/** Every notice that the model has, once Outlast has no more to give. */
async function allNotices(host: Opencode): Promise<string[]> {
  await eventually("nothing is pending", async () => (await host.outlast<Job[]>("list")).length === 0);
  await host.idle();
  await host.chat();
  return host.notices();
}

async function assertWokenOnce(host: Opencode): Promise<void> {
  await eventually("a notice wakes the model", () => host.notices().length);
  const notices = await allNotices(host);
  assert.equal(notices.length, 1, notices.join("\n"));
  assert.match(notices[0]!, /41st\n42nd/);
  assert.match(notices[0]!, /code 7/);
  assert.match(host.world.read("project/pid"), /^\d+\n$/, "it ran once");
}

async function crash(host: Opencode): Promise<void> {
  await host.kill();
  await finish(host);
  await host.restart();
}

async function killDaemon(host: Opencode): Promise<void> {
  const { pid } = await host.outlast<{ pid: number }>("status");
  process.kill(pid, "SIGKILL");
}

describe("the model is woken with one notice", SUITE, () => {
  const inForeground = (host: Opencode) => host.call({ command: GATED }).then(() => started(host));
  const undisturbed = async () => {};
  const rebuild = (host: Opencode) => host.rebuildPlugins();
  const reload = (host: Opencode) => host.reload();
  const cases = {
    "of a background command": [inBackground, undisturbed],
    "after the plugins are rebuilt": [inBackground, rebuild],
    "after a reload": [inBackground, reload],
    "after opencode is killed, and the command ends before it is back": [inBackground, crash],
    "after opencode is killed, and is back before the command ends": [
      inBackground,
      (host: Opencode) => host.kill().then(() => host.restart()),
    ],
    "after the daemon is killed": [inBackground, killDaemon],
    "of a call that the user moved": [movedByTheUser, undisturbed],
    "of a moved call after the plugins are rebuilt": [movedByTheUser, rebuild],
    "of a moved call after a reload": [movedByTheUser, reload],
    "of a foreground call after opencode is killed": [inForeground, crash],
  } as const;
  for (const [name, [launch, disturb]] of Object.entries(cases)) {
    test(name, async (t) => {
      const host = await Opencode.start(t);
      await launch(host);
      await disturb(host);
      await finish(host);
      await assertWokenOnce(host);
    });
  }
});

describe("with the plugin", SUITE, () => {
  test("a foreground call is a job that gives its result and no notice, across a rebuild too", async (t) => {
    const host = await Opencode.start(t);
    assert.match(await host.result({ command: 'echo "[$OUTLAST_SHIM]" $OUTLAST_JOB' }), /^\[\] job_/);
    const result = host.result({ command: GATED });
    await started(host);
    await host.rebuildPlugins();
    await finish(host);
    assert.match(await result, /41st\n42nd\s+Exited with code 7/);
    assert.deepEqual(await allNotices(host), []);
  });

  test("an interrupt stops a foreground command, and so does its timeout", async (t) => {
    const host = await Opencode.start(t);
    await host.call({ command: GATED });
    const pid = await started(host);
    await host.post("interrupt");
    await gone(pid);
    assert.deepEqual(await allNotices(host), []);

    assert.match(await host.result({ command: GATED, timeout: 500 }), /exceeded timeout of 500 ms/);
    assert.deepEqual(await allNotices(host), []);
    const jobs = await host.outlast<Job[]>("list", "--all");
    assert.deepEqual(jobs.map(({ state }) => state), ["cancelled", "cancelled"]);
  });
});

describe("permission rules hold for each part of a command", SUITE, () => {
  const permissions = [
    { action: "shell", resource: "rm *", effect: "deny" },
    { action: "shell", resource: "touch *", effect: "ask" },
  ];
  for (const plugin of [true, false]) {
    test(plugin ? "with the plugin" : "without it", async (t) => {
      const host = await Opencode.start(t, { plugin, config: { permissions } });
      const exists = (name: string) => fs.existsSync(host.world.path(`project/${name}`));
      fs.writeFileSync(host.world.path("project/x"), "");
      for (const background of [false, true]) {
        for (const command of ["echo a && rm x", "cat <(rm x)"]) {
          assert.match(await host.result({ command, background }), /denied/i, command);
        }
      }
      assert.ok(exists("x"));
      // Only the grammar of bash has this, so it shows that the rules still read the command as bash.
      assert.match(await host.result({ command: "a=(1 2); cat <(echo ${a[1]})" }), /^2\s*$/);

      const asked = () => host.api<{ id: string; resources: string[] }[]>("GET", `session/${host.session}/permission`);
      const result = host.result({ command: "echo a && touch y" });
      const request = await eventually("opencode asks", async () => (await asked())[0]);
      assert.deepEqual(request.resources, ["echo a", "touch y"]);
      assert.ok(!exists("y"));
      await host.post(`permission/${request.id}/reply`, { decision: "once" });
      assert.match(await result, /^a\s*$/);
      assert.ok(exists("y"));

      const earlier = host.requests.length;
      await host.call({ command: "echo a && touch z" });
      const another = await eventually("opencode asks again", async () => (await asked())[0]);
      await host.post(`permission/${another.id}/reply`, { decision: "reject" });
      await host.idle();
      assert.ok(!exists("z"));
      assert.equal(host.requests.length, earlier + 1, "a rejection ends the turn");
      assert.equal((await host.outlast<Job[]>("list", "--all")).length, plugin ? 2 : 0);
    });
  }
});

describe("without the plugin", SUITE, () => {
  test("an undisturbed command gives one notice", async (t) => {
    const host = await Opencode.start(t, { plugin: false });
    await inBackground(host);
    await finish(host);
    await assertWokenOnce(host);
  });

  /** Has a later command report, by when an earlier one would have, and gives the other notices. */
  async function earlierNotices(host: Opencode): Promise<string[]> {
    const isLater = (notice: string) => notice.includes("echo later");
    await host.result({ command: "echo later", background: true });
    await eventually("the later command reports", () => host.notices().some(isLater));
    return (await allNotices(host)).filter((notice) => !isLater(notice));
  }

  test("a rebuild of the plugins loses the notice", async (t) => {
    const host = await Opencode.start(t, { plugin: false });
    const pid = await inBackground(host);
    await host.rebuildPlugins();
    assert.ok(isAlive(pid));
    await finish(host);
    assert.deepEqual(await earlierNotices(host), []);
  });

  test("a reload kills the command without a word", async (t) => {
    const host = await Opencode.start(t, { plugin: false });
    const pid = await inBackground(host);
    await host.reload();
    await gone(pid);
    assert.deepEqual(await earlierNotices(host), []);
  });

  test("a kill of opencode loses the notice", async (t) => {
    const host = await Opencode.start(t, { plugin: false });
    await inBackground(host);
    await crash(host);
    assert.deepEqual(await earlierNotices(host), []);
  });
});
