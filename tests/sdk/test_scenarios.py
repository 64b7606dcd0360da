"""What every SDK must do. README.md describes the commands and the steps."""

import json
import os
import signal

import pytest

from harness import SESSION, until
from relay import Relay

GATED = "echo >> runs; until [ -e go ]; do sleep 0.02; done; echo finished"
LEASE_MS = 1000
BOOM = {"fail": "boom"}


def shell(command):
    return {"tool": "shell", "input": {"command": command}}


def gated(world, *then):
    """Work that does what the command `GATED` does."""
    steps = [{"mark": world.path("runs")}, {"gate": world.path("go")}]
    return {"tool": "index", "steps": [*steps, *(then or [{"return": "finished"}])]}


def work(*steps):
    return {"tool": "index", "steps": steps}


def expect_one_notice(world, puppet, state, text=""):
    batch = puppet.do("next_batch")
    assert [(it["kind"], it["state"]) for it in batch["notices"]] == [("completed", state)]
    assert text in batch["text"]
    puppet.do("ack")
    world.expect_no_notice()


# Calls


def test_a_call_starts_the_daemon_and_its_result_is_told_once(world, sdk):
    told = world.puppet(sdk).do("call", **shell("echo héllo"))
    assert (told["job"]["state"], told["job"]["session"]) == ("succeeded", SESSION)
    assert "héllo" in told["text"]
    world.expect_no_notice()


def test_agents_that_start_together_share_one_daemon(world, sdk):
    puppets = [world.puppet(sdk) for _ in range(3)]
    calls = [(puppet, puppet.send("call", **shell("true"))) for puppet in puppets]
    ids = {puppet.ok(call)["job"]["id"] for puppet, call in calls}
    assert len(ids) == 3
    assert ids == {job["id"] for job in world.jobs()}


def test_a_call_runs_in_the_callers_directory_and_environment(world, sdk):
    world.cli("status")
    place = world.root / "a place"
    place.mkdir()
    puppet = world.puppet(sdk, cwd=place, GREETING="grüß dich")
    assert f"{place}: grüß dich" in puppet.do("call", **shell('echo "$(pwd): $GREETING"'))["text"]


def test_a_failed_job_is_an_outcome_and_a_refusal_is_an_error(world, sdk):
    puppet = world.puppet(sdk)
    job = puppet.do("call", **shell("exit 7"))["job"]
    assert (job["state"], job["exit_code"]) == ("failed", 7)
    assert puppet.error(puppet.send("call", tool="nonsense", input={}))["code"] == "unknown_tool"
    other = job["id"][:-4] + ("0000" if job["id"][-4:] != "0000" else "1111")
    assert puppet.error(puppet.send("wait", job=other))["code"] == "unknown_job"


def test_a_daemon_that_cannot_start_is_an_error_with_the_cause(world, sdk):
    world.configure("not = [toml")
    puppet = world.puppet(sdk)
    error = puppet.error(puppet.send("call", **shell("true")))
    assert (error["code"], "config.toml" in error["message"]) == ("cannot_start", True)
    world.configure("")
    assert puppet.do("call", **shell("true"))["job"]["state"] == "succeeded"


def test_a_slow_call_gives_a_placeholder_and_then_one_notice(world, sdk):
    puppet = world.puppet(sdk)
    told = puppet.do("call", **shell(GATED), background_after_ms=50)
    assert told["job"]["background"]
    assert told["job"]["id"] in told["text"]
    world.open("go")
    expect_one_notice(world, puppet, "succeeded", "finished")


def test_a_wait_gives_the_result_in_place_of_the_notice(world, sdk):
    puppet = world.puppet(sdk)
    job = puppet.do("call", **shell(GATED), background=True)["job"]
    waiting = puppet.send("wait", job=job["id"])
    world.open("go")
    assert "finished" in puppet.ok(waiting)["text"]
    world.expect_no_notice()


def test_a_cancel_gives_the_ending_in_place_of_the_notice(world, sdk):
    puppet = world.puppet(sdk)
    job = puppet.do("call", **shell(GATED), background=True)["job"]
    assert puppet.do("cancel", job=job["id"])["job"]["state"] == "cancelled"
    world.expect_no_notice()


def test_aborting_a_call_cancels_its_job(world, sdk):
    puppet = world.puppet(sdk)
    call = puppet.send("call", **shell(GATED))
    until(world.runs)
    puppet.do("abort", target=call)
    puppet.error(call)
    world.job(state="cancelled")


def test_a_call_with_a_key_runs_once_for_two_agents(world, sdk):
    world.open("go")
    first, second = (world.puppet(sdk).do("call", **shell(GATED), key="k") for _ in range(2))
    assert first["job"]["id"] == second["job"]["id"]
    assert "finished" in second["text"]
    assert world.runs() == 1


def test_a_repeated_key_gives_the_result_of_a_call_whose_notice_has_come(world, sdk):
    puppet = world.puppet(sdk)
    puppet.do("call", **shell(GATED), key="k", background=True)
    world.open("go")
    expect_one_notice(world, puppet, "succeeded", "finished")
    for background in (True, False):
        told = puppet.do("call", **shell(GATED), key="k", background=background)
        assert told["text"].strip() == "finished"
    assert world.runs() == 1


def test_a_restart_runs_once_in_the_callers_environment_though_its_reply_is_lost(world, sdk):
    relay = Relay(world, lose="/restart")
    puppet = world.puppet(sdk, OUTLAST_DIR=relay.directory, WHO="second")
    command = 'echo "$WHO $PORT" >> runs; echo up; sleep 1000'
    server = {"command": command, "env": {"PORT": "1"}, "ready_pattern": "up", "name": "web"}
    old = world.puppet(sdk, WHO="first").do("call", tool="shell", input=server, background=True)
    old = world.job(id=old["job"]["id"], ready=True)

    new = puppet.do("restart", job=old["id"], env={"PORT": "2"}, wait_ready=True)["job"]
    assert relay.has_lost
    assert (new["name"], new["ready"], new["background"]) == ("web", True, True)
    refused = puppet.error(puppet.send("restart", job=new["id"], env={}, wait_ready=False))
    assert (refused["code"], "PORT" in refused["message"]) == ("conflict", True)
    assert (world.root / "runs").read_text() == "first 1\nsecond 2\n"
    states = {job["id"]: job["state"] for job in world.jobs()}
    assert states == {old["id"]: "cancelled", new["id"]: "running"}


def test_a_job_says_what_it_waits_for(world, sdk):
    puppet = world.puppet(sdk)

    def start(command, **more):
        given = {"command": command, "queue": "heavy", **more}
        return puppet.do("call", tool="shell", input=given, background=True)["job"]

    first = start(GATED)
    second = start("echo second", after=[first["id"]])
    assert (second["state"], second["queue"], second["after"]) == (
        "waiting",
        "heavy",
        [first["id"]],
    )
    waits_for = {"jobs": [first["id"]], "queue": "heavy", "place": None, "reason": None}
    assert second["waits_for"] == waits_for
    world.open("go")
    told = puppet.do("wait", job=second["id"])
    assert (told["text"].strip(), told["job"]["waits_for"]) == ("second", None)


def test_events_tell_of_a_job_and_go_on_after_a_restart(world, sdk):
    puppet = world.puppet(sdk)
    puppet.do("events")

    def expect_event(job):
        jobs = lambda: [it["job"] for it in puppet.events if it["type"] == "job"]  # noqa: E731
        until(lambda: (job["id"], "succeeded") in [(it["id"], it["state"]) for it in jobs()])

    expect_event(puppet.do("call", **shell("true"))["job"])
    world.kill_daemon()
    world.cli("status")
    until(lambda: "missed" in [event["type"] for event in puppet.events], "a `missed` event")
    expect_event(puppet.do("call", **shell("true"))["job"])


# The program's own work


def test_work_gives_its_result_or_its_error_and_no_notice(world, sdk, style):
    puppet = world.puppet(sdk)
    running = puppet.send(style, **gated(world))
    world.job(tool="index", state="running")
    world.open("go")
    assert puppet.ok(running)["text"] == "finished"
    assert [job["state"] for job in world.jobs()] == ["succeeded"]

    failing = puppet.send(style, **work({"progress": "so far"}, {"gate": world.path("fail")}, BOOM))
    job = world.job(state="running")
    world.open("fail")
    told = puppet.ok(failing)["text"] if style == "spawn" else puppet.error(failing)["message"]
    assert "boom" in told
    assert "boom" in world.job(id=job["id"], state="failed")["error"]
    world.expect_no_notice()


@pytest.mark.parametrize("ending", [{"return": "finished"}, BOOM], ids=["returns", "fails"])
def test_slow_work_gives_a_placeholder_and_then_one_notice(world, sdk, style, ending):
    puppet = world.puppet(sdk)
    told = puppet.do(style, **gated(world, ending), background_after_ms=50)
    assert world.job(background=True, state="running")["id"] in told["text"]
    world.open("go")
    expect_one_notice(world, puppet, "failed" if ending is BOOM else "succeeded", *ending.values())
    assert world.runs() == 1


def test_a_person_can_move_work_to_the_background(world, sdk, style):
    puppet = world.puppet(sdk)
    running = puppet.send(style, **gated(world))
    job = world.job(state="running")
    world.cli("detach", job["id"])
    assert job["id"] in puppet.ok(running)["text"]
    world.open("go")
    expect_one_notice(world, puppet, "succeeded", "finished")


def test_a_quick_wrapped_call_makes_no_request(world, wrapping_sdk):
    relay = Relay(world)
    puppet = world.puppet(wrapping_sdk, OUTLAST_DIR=relay.directory)
    # The first call may ask which tools need permission, and begin to watch for a change.
    puppet.do("wrapped", **work())
    until(lambda: any("rules?after=" in path for path in relay.paths), "a watch on the rules")
    before = list(relay.paths)
    for number in map(str, range(20)):
        assert puppet.do("wrapped", **work({"return": number}))["text"] == number
    assert puppet.error(puppet.send("wrapped", **work(BOOM)))["message"] == "boom"
    world.let_a_lease_lapse(400)
    assert relay.paths == before
    assert [job["tool"] for job in world.jobs()] == ["witness"]


def test_progress_and_output_show_while_the_work_runs(world, sdk, style):
    puppet = world.puppet(sdk)
    steps = [{"write": "één\n"}, {"progress": "3 of 9"}, {"gate": world.path("go")}]
    puppet.send(style, **work(*steps, {"write": "two\n"}, {"return": "finished"}))
    job = world.job(progress={"message": "3 of 9", "done": None, "total": None})
    logs = puppet.send("logs", job=job["id"])
    until(lambda: world.cli("logs", job["id"]) == "één\n", "the first line")
    world.open("go")
    assert puppet.ok(logs)["text"] == "één\ntwo\n"


def test_work_with_a_key_runs_once_for_two_agents(world, sdk, style):
    first, second = world.puppet(sdk), world.puppet(sdk)
    owner = first.send(style, **gated(world), key="k")
    until(world.runs)
    repeat = second.send(style, **gated(world), key="k")
    world.open("go")
    assert first.ok(owner)["text"] == second.ok(repeat)["text"] == "finished"
    assert (world.runs(), len(world.jobs())) == (1, 1)


def test_a_repeated_key_gives_the_result_of_background_work_that_has_ended(world, sdk, style):
    puppet = world.puppet(sdk)
    command = {**gated(world), "key": "k", "background": True}
    assert puppet.do(style, **command)["text"] == puppet.do(style, **command)["text"] != "finished"
    world.open("go")
    until(world.inbox)
    # The first repeat stands in for the notice, and the second comes after it.
    for _ in range(2):
        assert puppet.do(style, **command)["text"] == "finished"
        world.expect_no_notice()
    assert world.runs() == 1


def test_a_result_that_is_too_large_fails_its_job(world, sdk):
    job = world.puppet(sdk).do("spawn", **work({"return": "x" * (17 << 20)}))["job"]
    assert job["state"] == "failed"
    assert "the work ran" in job["error"]


def test_a_timeout_that_the_daemon_would_refuse_is_an_error_before_anything_runs(
    world, wrapping_sdk
):
    puppet = world.puppet(wrapping_sdk)
    marking = work({"mark": world.path("runs")})
    for text in ("2 minuts", "30", "-1s", "1.s", "1H", ""):
        error = puppet.error(puppet.send("wrapped", **marking, timeout=text))
        assert "timeout must be" in error["message"]
        assert f"'{text}'" in error["message"]
    assert world.runs() == 0
    for text in ("0", " 1h 30m ", "1.5 hours", "1w2d3hr4min5sec6ms7us8ns", "1y 1M"):
        assert puppet.do("spawn", **marking, timeout=text)["job"]["state"] == "succeeded"


@pytest.mark.parametrize("daemon", ["stays", "dies"])
def test_a_blocked_event_loop_keeps_its_lease(world, sdk, style, daemon):
    puppet = world.puppet(sdk)
    blocking = [{"mark": world.path("blocked")}, {"block": world.path("free")}, {"return": "done"}]
    running = puppet.send(style, **gated(world, *blocking), lease_ms=LEASE_MS)
    job = world.job(state="running")
    world.open("go")
    until(lambda: world.has("blocked"))
    if daemon == "dies":
        # The renewal that was open before the block goes too, so a new one must be made during it.
        world.kill_daemon()
        world.cli("status")
    world.let_a_lease_lapse(2 * LEASE_MS)
    assert world.job(id=job["id"])["state"] == "running"
    world.open("free")
    assert puppet.ok(running)["text"] == "done"


# Stopping work


def test_a_cancel_stops_the_work_and_is_confirmed(world, sdk, style):
    puppet = world.puppet(sdk)
    puppet.do(style, **gated(world), background=True)
    until(world.runs)
    job = puppet.do("cancel", job=world.job()["id"])["job"]
    assert (job["state"], job["stop_confirmed"]) == ("cancelled", True)
    assert world.has("go.stopped")
    world.expect_no_notice()


def test_a_timeout_stops_the_work(world, sdk, style):
    puppet = world.puppet(sdk)
    puppet.do(style, **gated(world), background=True, timeout_ms=1000)
    expect_one_notice(world, puppet, "timed_out")
    assert world.job()["stop_confirmed"]
    assert world.has("go.stopped")


def test_work_that_stops_at_once_has_still_timed_out(world, sdk):
    # Among many stops, some owners answer before the daemon has written theirs to disk.
    puppet = world.puppet(sdk)
    for _ in range(40):
        puppet.do("spawn", **gated(world), background=True, timeout_ms=50)
    until(lambda: all(job["ended_at"] for job in world.jobs()), "the endings")
    assert [job["state"] for job in world.jobs()] == ["timed_out"] * 40


def test_aborting_work_stops_it_and_cancels_its_job(world, sdk, style):
    puppet = world.puppet(sdk)
    running = puppet.send(style, **gated(world))
    world.job(state="running")
    until(world.runs)
    puppet.do("abort", target=running)
    puppet.error(running)
    world.job(state="cancelled")
    until(lambda: world.has("go.stopped"))


def test_an_agent_that_stood_still_past_its_lease_stops_the_work(world, sdk, style):
    puppet = world.puppet(sdk)
    puppet.do(style, **gated(world), background=True, lease_ms=LEASE_MS)
    until(world.runs)
    os.kill(puppet.process.pid, signal.SIGSTOP)
    # An open renewal holds the lease even for a stopped process, until its daemon goes.
    world.kill_daemon()
    world.cli("status")
    world.job(state="interrupted")
    os.kill(puppet.process.pid, signal.SIGCONT)
    until(lambda: world.has("go.stopped"))
    assert [notice["state"] for notice in until(world.inbox)] == ["interrupted"]


# Nesting and questions


def test_nested_jobs_have_a_parent_and_no_notice(world, sdk, style):
    inner = {"spawn": {"tool": "inner", "steps": [{"call": shell("echo deep")}]}}
    assert "deep" in world.puppet(sdk).do(style, **work(inner))["text"]
    jobs = {job["tool"]: job for job in world.jobs()}
    assert jobs["inner"]["parent"] == jobs["index"]["id"]
    assert jobs["shell"]["parent"] == jobs["inner"]["id"]
    world.expect_no_notice()


def test_a_cancel_reaches_nested_jobs(world, sdk, style):
    puppet = world.puppet(sdk)
    for runs, step in enumerate([{"call": shell(GATED)}, {"spawn": gated(world)}], start=1):
        puppet.do(style, tool=f"outer{runs}", steps=[step], background=True)
        until(lambda runs=runs: world.runs() == runs)
        parent = puppet.do("cancel", job=world.job(tool=f"outer{runs}")["id"])["job"]
        assert parent["state"] == "cancelled"
        world.job(parent=parent["id"], state="cancelled")
    until(lambda: world.has("go.stopped"))


def test_work_asks_a_person_and_gets_the_answer(world, sdk, style):
    puppet = world.puppet(sdk)
    puppet.do(style, **work({"ask": "Which branch?"}), background=True)
    [question] = puppet.do("next_batch")["notices"]
    assert question["kind"] == "question"
    assert "Which branch?" in question["text"]
    puppet.do("answer", question=question["id"], answer={"branch": "main"})
    puppet.do("ack")
    expect_one_notice(world, puppet, "succeeded", '{"branch":"main"}')


@pytest.mark.parametrize("answer", ["allow", "deny"])
def test_even_quick_work_waits_for_permission(world, sdk, style, answer):
    world.configure("[tool.index]\npermission = 'ask'")
    world.open("go")
    puppet = world.puppet(sdk)
    running = puppet.send(style, **gated(world))
    [question] = until(lambda: world.job()["questions"])
    assert world.runs() == 0
    puppet.do("answer", question=question["id"], answer=answer)
    assert ("finished" in json.dumps(puppet.reply(running))) == (answer == "allow")
    assert world.runs() == (answer == "allow")


def test_work_that_the_config_denies_never_runs(world, sdk, style):
    world.configure("[tool.index]\npermission = 'deny'")
    puppet = world.puppet(sdk)
    assert puppet.error(puppet.send(style, **gated(world)))["code"] == "denied"
    assert world.runs() == 0


def test_no_wrapped_call_runs_while_the_rules_cannot_be_read(world, wrapping_sdk):
    marking = work({"mark": world.path("runs")})
    puppet = world.puppet(wrapping_sdk)
    missing = world.puppet(wrapping_sdk, OUTLAST_BIN="/no/such/outlast")
    world.configure("[tool.index]\npermission = 'deny'\ntimout = '1s'")
    for background in (False, False, True):
        for each, cause in ((puppet, "timout"), (missing, "/no/such/outlast")):
            error = each.error(each.send("wrapped", **marking, background=background))
            assert (error["code"], cause in error["message"]) == ("cannot_start", True)
    world.configure("[tool.index]\npermission = 'deny'")
    assert puppet.error(puppet.send("wrapped", **marking))["code"] == "denied"
    assert world.runs() == 0


# Crashes


def test_a_batch_is_offered_again_until_it_is_acknowledged(world, sdk):
    first = world.puppet(sdk)
    first.do("call", **shell("echo finished"), background=True)
    batch = first.do("next_batch")
    first.do("close_notices")
    assert first.do("next_batch") == batch
    first.kill()

    second = world.puppet(sdk)
    assert second.do("next_batch") == batch
    world.kill_daemon()
    second.do("ack")
    second.kill()
    world.expect_no_notice()


def test_notices_keep_coming_after_the_daemon_is_killed(world, sdk):
    puppet = world.puppet(sdk)
    waiting = puppet.send("next_batch")
    job = puppet.do("call", **shell(GATED), background=True)["job"]
    until(world.runs)
    world.kill_daemon()
    world.open("go")
    assert [(it["job"], it["state"]) for it in puppet.ok(waiting)["notices"]] == [
        (job["id"], "succeeded")
    ]
    puppet.do("ack")
    world.expect_no_notice()


def test_a_killed_agents_call_goes_on_and_the_next_agent_is_told(world, sdk):
    first = world.puppet(sdk)
    first.send("call", **shell(GATED))
    until(world.runs)
    first.kill()
    world.job(background=True)
    world.open("go")
    expect_one_notice(world, world.puppet(sdk), "succeeded", "finished")
    assert world.runs() == 1


@pytest.mark.parametrize("leave", ["kill", "quit"])
def test_a_lost_agents_work_is_interrupted_and_not_run_again(world, sdk, style, leave):
    first = world.puppet(sdk)
    options = {"key": "k", "background": True, "lease_ms": LEASE_MS}
    first.do(style, **gated(world), **options)
    until(world.runs)
    getattr(first, leave)()
    second = world.puppet(sdk)
    [notice] = until(world.inbox)
    # An agent that leaves in good order may confirm that it stopped the work.
    assert notice["state"] in (["interrupted"] if leave == "kill" else ["interrupted", "cancelled"])
    # That notice is not worth a turn, so it comes with the next one that is.
    other = second.do("call", **shell("true"), background=True)["job"]
    assert [it["job"] for it in second.do("next_batch")["notices"]] == [notice["job"], other["id"]]
    second.do("ack")
    second.reply(second.send(style, **gated(world), **options))
    assert (world.runs(), len(world.jobs())) == (1, 2)
    world.expect_no_notice()


def test_a_call_and_its_log_ride_out_a_killed_daemon(world, sdk):
    puppet = world.puppet(sdk)
    call = puppet.send("call", **shell(f"echo begun; {GATED}"))
    until(world.runs)
    logs = puppet.send("logs", job=world.job()["id"])
    world.let_a_lease_lapse(100)
    world.kill_daemon()
    world.get("status")
    world.open("go")
    assert "finished" in puppet.ok(call)["text"]
    assert puppet.ok(logs)["text"] == "begun\nfinished\n"
    assert world.runs() == 1
    world.expect_no_notice()


def test_work_and_its_nested_call_ride_out_a_killed_daemon(world, sdk, style):
    puppet = world.puppet(sdk)
    steps = [{"mark": world.path("outer")}, {"write": "one\n"}, {"call": shell(GATED)}]
    running = puppet.send(style, **work(*steps, {"write": "two\n"}))
    until(world.runs)
    world.kill_daemon()
    world.get("status")
    world.open("go")
    assert "finished" in puppet.ok(running)["text"]
    assert (world.runs("outer"), world.runs()) == (1, 1)
    assert [job["state"] for job in world.jobs()] == ["succeeded"] * 2
    assert world.cli("logs", world.job(tool="index")["id"]) == "one\ntwo\n"
    world.expect_no_notice()


def test_a_question_is_asked_again_after_the_daemon_is_killed(world, sdk, style):
    puppet = world.puppet(sdk)
    running = puppet.send(style, **work({"ask": "Go on?"}))
    until(lambda: world.job()["questions"])
    world.kill_daemon()
    [question] = until(lambda: world.job()["questions"])
    puppet.do("answer", question=question["id"], answer="allow")
    assert puppet.ok(running)["text"] == '"allow"'


def test_a_call_whose_reply_is_lost_runs_once(world, sdk):
    relay = Relay(world, lose="/calls")
    world.open("go")
    puppet = world.puppet(sdk, OUTLAST_DIR=relay.directory)
    told = puppet.do("call", **shell(GATED))
    assert relay.has_lost
    assert [job["id"] for job in world.jobs()] == [told["job"]["id"]]
    world.job(state="succeeded")
    assert world.runs() == 1


@pytest.mark.parametrize("lose", [r"/external(\?|$)", "/end"], ids=["registration", "ending"])
def test_work_runs_once_though_a_reply_is_lost(world, sdk, lose):
    relay = Relay(world, lose)
    world.open("go")
    puppet = world.puppet(sdk, OUTLAST_DIR=relay.directory)
    assert puppet.do("spawn", **gated(world))["text"] == "finished"
    assert relay.has_lost
    assert (world.runs(), [job["state"] for job in world.jobs()]) == (1, ["succeeded"])
    world.expect_no_notice()
