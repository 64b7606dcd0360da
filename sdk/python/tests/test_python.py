"""What only the Python SDK has. What all SDKs share is in tests/sdk/test_scenarios.py."""

import asyncio
import contextvars
import dataclasses
import inspect
import sys
import threading
from pathlib import Path

import pytest

import outlast
from harness import HANG, until


async def job_with(world, **fields):
    return await asyncio.to_thread(world.job, **fields)


async def test_a_wrapped_function_keeps_its_signature_its_value_and_its_variables(world, session):
    user, gate, value = contextvars.ContextVar[str]("user"), threading.Event(), object()

    def search(query: str, limit: int = 3):
        """Searches."""
        gate.wait(HANG)
        return user.get(), value

    wrapped = session.wrap()(search)
    assert (wrapped.__doc__, inspect.signature(wrapped)) == ("Searches.", inspect.signature(search))
    user.set("me")
    call = asyncio.create_task(wrapped("x"))
    await job_with(world, tool="search")
    gate.set()
    assert await call == ("me", value)


async def test_work_that_blocks_the_loop_from_its_first_line_becomes_a_job(world, session):
    @session.wrap()
    async def hog():
        return world.job(tool="hog")["state"]

    assert await hog() == "running"


async def test_a_blocking_tool_is_not_said_to_have_stopped_until_it_has(world, session):
    may_stop = threading.Event()

    @session.wrap(background_after=0.05)
    def crunch():
        context = outlast.context()
        until(lambda: context.is_stop_requested)
        context.progress("tidying up")
        may_stop.wait(HANG)
        context.raise_if_stop_requested()

    placeholder = await crunch()
    assert world.job()["id"] in placeholder
    cancel = asyncio.create_task(session.cancel(world.job()["id"]))
    progress = {"message": "tidying up", "done": None, "total": None}
    await job_with(world, state="stopping", progress=progress)
    may_stop.set()
    job = await cancel
    assert (job["state"], job["stop_confirmed"]) == ("cancelled", True)


async def test_a_foreground_timeout_is_text_for_the_model_and_no_cancellation(world, session):
    assert "timed out" in await session.wrap(timeout=0.3)(asyncio.sleep)(1000)
    await asyncio.to_thread(world.expect_no_notice)


async def test_cancelling_a_quick_call_cancels_the_work_and_makes_no_job(world, session):
    stopped = asyncio.Event()

    @session.wrap()
    async def tool():
        call.cancel()
        try:
            await asyncio.sleep(1000)
        finally:
            stopped.set()

    call = asyncio.create_task(tool())
    await stopped.wait()
    assert call.cancelled()
    world.let_a_lease_lapse(400)
    assert await session.jobs(all=True) == []


async def test_a_call_cancelled_while_it_waits_for_permission_never_runs(world, client, session):
    world.configure("[tool.append]\npermission = 'ask'")
    ran: list[object] = []
    call = asyncio.create_task(session.wrap()(ran.append)("x"))
    [question] = await asyncio.to_thread(until, lambda: world.job()["questions"])
    call.cancel()
    await client.answer(question["id"], "allow")
    await job_with(world, state="cancelled")
    assert ran == []


async def test_a_wrapped_call_inside_another_is_nested_and_gives_its_value(world, session):
    @session.wrap(background_after=0.01)
    async def inner():
        await job_with(world, tool="inner")
        return 41

    @session.wrap()
    async def outer():
        return await inner() + 1

    assert await outer() == 42
    assert world.job(tool="inner")["parent"] == world.job(tool="outer")["id"]


async def test_a_reload_that_asks_for_permission_reaches_the_wrapper(world, client, session):
    @session.wrap()
    async def wipe(path, secrets):
        return "wiped"

    @dataclasses.dataclass
    class Dependencies:
        password: str

    async def call_until_asked():
        while await wipe(Path("/data"), Dependencies("hunter2")) == "wiped":
            await asyncio.sleep(0.01)

    assert await wipe(None, None) == "wiped"
    world.configure("[tool.wipe]\npermission = 'ask'")
    world.cli("reload")
    calls = asyncio.create_task(call_until_asked())
    [question] = await asyncio.to_thread(until, lambda: world.job()["questions"])
    assert "/data" in question["prompt"]
    assert "hunter2" not in question["prompt"]
    await client.answer(question["id"], "deny")
    await calls


async def test_a_key_can_come_from_the_arguments(session):
    ran = []

    @session.wrap(key=lambda order: f"order-{order}")
    async def charge(order):
        ran.append(order)
        return f"charged {order}"

    assert [await charge(n) for n in (1, 2, 1)] == ["charged 1", "charged 2", "charged 1"]
    assert ran == [1, 2]


async def test_results_of_any_kind_arrive(session):
    @dataclasses.dataclass
    class Found:
        path: Path

    async def result(value):
        outcome = await session.spawn("give", lambda _: value)
        assert outcome.job["state"] == "succeeded"
        return await session.report(outcome.job["id"])

    assert (await result([Found(Path("a"))]))["result"]["structured"] == [{"path": "a"}]
    assert (await result(float("nan")))["result"]["text"] == "nan"
    assert (await result("half \ud83d"))["result"]["text"] == "half ?"
    # As both text and structure, this would be too large.
    large = "€" * 3_000_000
    assert (await result([large]))["result"]["text"] == f'["{large}"]'


async def test_a_pause_stops_the_clocks(world, session):
    async def work(context):
        with context.pause():
            await asyncio.to_thread(world.let_a_lease_lapse, 2000)
        return "in time"

    assert (await session.spawn("wait", work, timeout=1.5)).text == "in time"


async def test_a_job_takes_input_and_a_wait_can_run_out(world, client, session):
    await session.call("shell", {"command": "cat", "stdin": True}, background=True, name="cat")
    assert not (await session.wait("cat", timeout=0.05)).finished
    await session.send("cat", "meow", keys=["space", "!"], eof=True)
    assert "meow !" in (await session.wait("cat")).text
    assert "shell" in [tool["name"] for tool in await client.tools()]


async def test_a_session_of_any_name_can_be_detached_listed_and_deleted(world, client):
    session = client.session("../a b/é?")
    call = asyncio.create_task(session.call("shell", {"command": "sleep 1000"}))
    job = await job_with(world, session=session.id, state="running")
    assert await session.detach_all() == [job["id"]]
    assert not (await call).finished
    world.cli("cancel", job["id"])
    assert await client.sessions_with_notices() == [session.id]
    await session.delete()
    assert await session.jobs(all=True) == []


async def test_mistakes_are_errors_that_name_the_cause(world, client, session):
    with pytest.raises(TypeError, match="no option `timout`"):
        session.wrap(timout=3)
    with pytest.raises(ValueError, match="not negative"):
        await session.call("shell", timeout=-1)
    with pytest.raises(RuntimeError, match="only inside"):
        outlast.context()
    async with outlast.connect(world.directory, autostart=False) as passive:
        with pytest.raises(outlast.Error, match="no daemon runs"):
            await passive.tools()
    async with outlast.connect(world.directory, program="/no/such/outlast") as broken:
        with pytest.raises(outlast.Error, match="cannot run /no/such/outlast"):
            await broken.tools()
    with pytest.raises(outlast.Error, match="closed"):
        await broken.session("a").spawn("index", lambda _: None)
    with pytest.raises(outlast.Error, match="closed"):
        await broken.session("a").wrap()(print)()


async def test_closing_stops_the_work_and_its_caller_hears(world, client, session):
    began, stopped = asyncio.Event(), asyncio.Event()

    async def work(_):
        began.set()
        try:
            await asyncio.sleep(1000)
        finally:
            stopped.set()

    call = asyncio.create_task(session.spawn("index", work, lease=1))
    await began.wait()
    await client.close()
    with pytest.raises(outlast.Error, match="closed"):
        await call
    await stopped.wait()
    world.job(state="interrupted")


async def test_closing_is_heard_by_a_caller_that_waits_for_anothers_job(world, client, session):
    world.cli("status")
    other = world.post("sessions/ses_1/external", tool="index", key="k")
    call = asyncio.create_task(session.spawn("index", print, key="k"))
    await asyncio.to_thread(world.let_a_lease_lapse, 300)
    await client.close()
    with pytest.raises(outlast.Error, match="closed"):
        await call
    world.post(f"external/{other['job']['id']}/end", token=other["token"], state="succeeded")


async def test_a_blocking_tool_can_nest_from_its_thread(session):
    @session.wrap()
    def build():
        return asyncio.run(outlast.context().call("shell", {"command": "echo built"})).text

    assert "built" in await build()


def test_a_program_that_never_closes_its_client_still_acknowledges(world):
    program = """
import asyncio, outlast
asyncio.run(outlast.connect().session("ses_1").call("shell", {"command": "true"}))
"""
    assert world.start([sys.executable, "-c", program]).wait(HANG) == 0
    assert len(world.jobs()) == 1
    world.expect_no_notice()


async def test_a_job_is_found_by_its_project_and_its_output_searched(client, session, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    await session.call("shell", {"command": "true"})
    job = (await session.call("shell", {"command": "seq 11 40", "workdir": str(project)})).job
    assert [each["id"] for each in await client.jobs(all=True, project=project)] == [job["id"]]
    page = await session.search(job["id"], grep="0$", offset=10, limit=1)
    assert (page["lines"], page["more"]) == ([{"number": 20, "text": "30"}], True)


async def test_one_job_can_be_detached_and_the_others_interrupted(world, client, session):
    kept, stopped = (
        asyncio.create_task(session.call("shell", {"command": "sleep 1000"}, name=name))
        for name in ("kept", "stopped")
    )
    jobs = [await job_with(world, name=name, state="running") for name in ("kept", "stopped")]
    assert (await session.detach("kept"))["background"]
    assert await session.interrupt() == [jobs[1]["id"]]
    assert not outlast.is_final((await kept).job["state"])
    assert (await stopped).job["state"] == "cancelled"
    assert (await client.status())["pid"] == world.get("status")["pid"]


async def test_detach_all_moves_a_call_that_has_only_just_begun(session):
    begun, go = asyncio.Event(), asyncio.Event()

    @session.wrap()
    async def draw():
        begun.set()
        await go.wait()

    call = asyncio.create_task(draw())
    await begun.wait()
    [job] = await session.detach_all()
    assert job in await call
    go.set()


async def test_a_pending_batch_is_held_until_it_is_released(world, client, session):
    assert await session.pending() is None
    await session.link("alias")
    await client.session("alias").call("shell", {"command": "echo done"}, background=True)
    await asyncio.to_thread(until, world.inbox)
    batch = await session.pending()
    assert (batch.wakes, "done" in batch.text) == (True, True)
    assert await session.pending() is None
    batch.release()
    async for again in session.notices(stay=False):
        assert again.ids == batch.ids
        await again.ack()


async def test_a_wait_can_end_when_the_job_is_ready(session):
    server = {"command": "echo listening; sleep 1000", "ready_pattern": "listening"}
    await session.call("shell", server, background=True, name="server")
    outcome = await session.wait("server", ready=True)
    assert (outcome.job["ready"], outcome.finished) == (True, False)
    assert (await session.call("jobs", {"action": "list"})).result["structured"]["jobs"]
