"""The JSON of the API. Generated from the OpenAPI document; do not edit."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from outlast._typing import NotRequired, TypedDict


class Activation(TypedDict):
    """
    What an activation did, by plugin id.
    """

    errors: dict[str, str]
    """
    Why each of those failed.
    """
    failed: list[str]
    """
    Not running at the revision asked for. Their previous generations run, if they had any.
    """
    kept: list[str]
    """
    Left as they were.
    """
    started: list[str]
    """
    Started.
    """
    stopped: list[str]
    """
    Closed, in the order that they were.
    """


class AnswerRequest(TypedDict):
    """
    The body of `POST /v1/questions/{id}/answer`.
    """

    answer: Any
    """
    `"allow"`, `"deny"`, or the value that an elicitation asked for.
    """


class Answered(TypedDict):
    """
    A person's answer.
    """

    value: Any
    """
    `"allow"`, `"deny"`, or any other value, null too.
    """


class Ask1(TypedDict):
    """
    The question with its options.
    """

    id: NotRequired[str | None]
    """
    The owner's name for it, under which the answer is kept until it is withdrawn. Without
    one, the question is known by its prompt, and its answer is given once.
    """
    prompt: str
    """
    The question in words.
    """
    schema: NotRequired[Any]
    """
    The JSON Schema of the value that is wanted. The owner must check the answer itself.
    """


Ask: TypeAlias = str | Ask1
"""
A question for a person.
"""


class Attachment(TypedDict):
    """
    A file in a result: its content, or where to find it.
    """

    data: str | None
    """
    Its content in base 64, if that is not text.
    """
    mime_type: str | None
    """
    Its media type.
    """
    name: str | None
    """
    A name to show.
    """
    text: str | None
    """
    Its content, if that is text.
    """
    uri: str | None
    """
    Where it is, or came from.
    """


class Caller(TypedDict):
    """
    The calling process's surroundings. What is left out is taken from the runtime's own process.

    It travels with a call and its nested calls, and is never written to disk.
    """

    cwd: NotRequired[str | None]
    """
    The working directory. One whose name is not UTF-8 travels as a variable's value does.
    """
    env: NotRequired[list[list[str | dict[str, list[int]]]] | None]
    """
    The whole environment, as pairs of name and value.
    """
    open_files: NotRequired[int | None]
    """
    The soft limit on open files.
    """
    umask: NotRequired[int | None]
    """
    The file mode creation mask.
    """


class Done(TypedDict):
    """
    The answer to a request that has nothing to tell but that it was done.
    """


EndState: TypeAlias = Literal["succeeded", "failed", "cancelled"]
"""
How an owner's work ended.
"""


class Event4(TypedDict):
    """
    The active tools changed. List them again.
    """

    type: Literal["tools"]


class Event5(TypedDict):
    """
    The watcher fell behind and events were dropped. List the jobs again.
    """

    type: Literal["missed"]


class Event6(TypedDict):
    """
    An event from a later version of Outlast.
    """

    type: Literal["other"]


class Failure(TypedDict):
    """
    An error, as the daemon gives it.
    """

    code: str
    """
    The kind of error, for programs.
    """
    message: str
    """
    Its cause, for people.
    """


class FrameCancelled3(TypedDict):
    """
    Why there is no answer.
    """

    error: Failure
    """
    Why there is no answer.
    """


class FrameOutlook3(TypedDict):
    """
    Why there is no answer.
    """

    error: Failure
    """
    Why there is no answer.
    """


class FrameRenewed3(TypedDict):
    """
    Why there is no answer.
    """

    error: Failure
    """
    Why there is no answer.
    """


class FrameReport3(TypedDict):
    """
    Why there is no answer.
    """

    error: Failure
    """
    Why there is no answer.
    """


class Value41(TypedDict):
    """
    An answer, with one more field.
    """

    text: str
    """
    What to show a model: the result, or the placeholder of a job in the background.
    """


class FrameSettled3(TypedDict):
    """
    Why there is no answer.
    """

    error: Failure
    """
    Why there is no answer.
    """


class FrameVecNotice3(TypedDict):
    """
    Why there is no answer.
    """

    error: Failure
    """
    Why there is no answer.
    """


class InputRequest(TypedDict):
    """
    The body of `POST /v1/jobs/{id}/input`.
    """

    eof: NotRequired[bool]
    """
    Close the job's input afterwards.
    """
    keys: NotRequired[list[str]]
    """
    Keys to press after the text, such as `q`, `enter`, `up` or `ctrl-c`.
    """
    text: NotRequired[str]
    """
    No newline is added. On a terminal, a line ends as Enter does.
    """


JobId: TypeAlias = str
"""
A job's id: `job_` and twelve letters or digits.
"""


JobState: TypeAlias = Literal[
    "running", "waiting", "stopping", "succeeded", "failed", "timed_out", "cancelled", "interrupted"
]
"""
Where a job stands. The last five states are final. Version 1 of the HTTP API will have no others.
"""


class Leftover(TypedDict):
    """
    A process that was still running when its job's main process exited.
    """

    command: str
    """
    Its command line.
    """
    pid: int
    """
    Its process id at that time. Shown, never signalled.
    """


class Line(TypedDict):
    """
    One line of a job's output.
    """

    number: int
    """
    Its place in the output, from 1.
    """
    text: str
    """
    Its cleaned text, with no newline.
    """


class LinePage(TypedDict):
    """
    The lines that a search found.
    """

    dropped: int
    """
    How many bytes could not be searched, because they were dropped at the log's cap.
    """
    ended: bool
    """
    Whether the job had ended, so that no line can be added.
    """
    lines: list[Line]
    """
    The lines, in order.
    """
    more: bool
    """
    Whether there are more than the page holds: later ones, or with `last` earlier ones.
    """
    next: str
    """
    The `after` from which to go on.
    """


NoticeId: TypeAlias = str
"""
A notice's id, the same however often the notice is offered.
"""


NoticeKind: TypeAlias = Literal["completed", "ready", "matched", "stalled", "question", "other"]
"""
What a notice is about. Later versions may add kinds.
"""


OutlookState: TypeAlias = Literal["due", "later", "never"]
"""
The three answers that a waiter can get.
"""


class PartialAttachment(TypedDict):
    """
    A file in a result: its content, or where to find it.
    """

    data: NotRequired[str | None]
    """
    Its content in base 64, if that is not text.
    """
    mime_type: NotRequired[str | None]
    """
    Its media type.
    """
    name: NotRequired[str | None]
    """
    A name to show.
    """
    text: NotRequired[str | None]
    """
    Its content, if that is text.
    """
    uri: NotRequired[str | None]
    """
    Where it is, or came from.
    """


class PartialProgress(TypedDict):
    """
    How far a job has come. A shell job's message is its last line of output.
    """

    done: NotRequired[float | None]
    """
    How much is done.
    """
    message: NotRequired[str | None]
    """
    What it is doing.
    """
    total: NotRequired[float | None]
    """
    How much there is to do.
    """


class PartialToolResult(TypedDict):
    """
    Everything that a tool gives back.
    """

    files: NotRequired[list[PartialAttachment]]
    """
    Images, resources and other files.
    """
    metadata: NotRequired[Any]
    """
    Facts for the host, which a model is not shown.
    """
    structured: NotRequired[Any]
    """
    What a program reads.
    """
    text: NotRequired[str]
    """
    What a model reads.
    """


class Progress(TypedDict):
    """
    How far a job has come. A shell job's message is its last line of output.
    """

    done: float | None
    """
    How much is done.
    """
    message: str | None
    """
    What it is doing.
    """
    total: float | None
    """
    How much there is to do.
    """


ProgressReport: TypeAlias = str | PartialProgress
"""
Progress, in words or in numbers.
"""


class PruneReport(TypedDict):
    """
    What pruning removed and kept, in jobs.
    """

    freed_bytes: int
    """
    The bytes of logs and results that went.
    """
    kept_out_of_reach: int
    """
    Kept because their files on another machine cannot be removed now.
    """
    kept_recent: int
    """
    Kept because they are within the retention.
    """
    kept_unacknowledged: int
    """
    Kept, without their logs and results, because a notice of theirs is unacknowledged.
    """
    kept_with_leftovers: int
    """
    Kept because processes that they left behind still run.
    """
    removed: int
    """
    Removed.
    """


class PruneRequest(TypedDict):
    """
    The parameters of `POST /v1/prune`. What is left out is as the config has it.
    """

    max_age: NotRequired[str | Literal[0] | None]
    """
    Remove the jobs that ended longer ago than this.
    """
    max_size: NotRequired[str | int | None]
    """
    Remove the oldest jobs until this much is left.
    """


QuestionKind: TypeAlias = Literal["permission", "elicitation", "other"]
"""
What sort of answer a question wants. Later versions may add kinds.
"""


class Refusal(TypedDict):
    """
    The body of every refusal.
    """

    error: Failure
    """
    Why the request was refused.
    """


class RegisterRequest(TypedDict):
    """
    The body of `POST /v1/sessions/{s}/external`.
    """

    allow_background: NotRequired[bool | None]
    """
    `false` bars it from the background.
    """
    background: NotRequired[bool | None]
    """
    Start it in the background. A notice follows.
    """
    background_after: NotRequired[str | Literal[0] | None]
    """
    Move it to the background after this long.
    """
    call_id: NotRequired[str | None]
    """
    The host's own id for the call, which its notices carry.
    """
    elapsed: NotRequired[str | Literal[0] | None]
    """
    How long the work has run already.
    """
    idle_timeout: NotRequired[str | Literal[0] | None]
    """
    Ask it to stop after this long without output or progress.
    """
    input: NotRequired[Any]
    """
    What it was called with. A person who is asked for permission sees this.
    """
    key: NotRequired[str | None]
    """
    A repeat with the same key gets the first job, and no token.
    """
    lease: NotRequired[str | None]
    """
    How long the job lasts with no renewal. Left out: 15s.
    """
    name: NotRequired[str | None]
    """
    A name to use in place of the job's id.
    """
    parent: NotRequired[JobId | None]
    timeout: NotRequired[str | Literal[0] | None]
    """
    Ask it to stop after this long.
    """
    title: NotRequired[str | None]
    """
    One line that says what it does.
    """
    token: NotRequired[str | None]
    """
    A random token of the client's own. It makes this request safe to repeat: only a repeat with
    the same token gets the token back.
    """
    tool: str
    """
    Any word for the kind of work. The config's `[tool.NAME]` applies to it.
    """


class ReloadRequest(TypedDict):
    """
    The body of `POST /v1/reload`. It has no `Debug`, since it holds secrets.
    """

    cwd: NotRequired[str | None]
    """
    The caller's directory, in full. An MCP server that has to list its tools is started in that
    project.
    """
    env: NotRequired[list[list[str | dict[str, list[int]]]] | None]
    """
    The environment for the MCP servers, as pairs of name and value. Left out: it stays as it is.
    """


class RenewRequest(TypedDict):
    """
    The body of `POST /v1/external/{id}/renew`.
    """

    ask: NotRequired[Ask | None]
    output: NotRequired[str | None]
    """
    Text to add to the job's output.
    """
    output_offset: NotRequired[int | None]
    """
    How many bytes the owner wrote before `output`. With it, a repeat adds nothing twice.
    """
    paused: NotRequired[bool | None]
    """
    Whether the work waits on a person by its own means, which stops its clocks.
    """
    progress: NotRequired[ProgressReport | None]
    token: str
    """
    What the registration gave.
    """
    wait: NotRequired[str | Literal[0] | None]
    """
    Wait this long for the job to be detached or asked to stop, or for the answer to `ask`.
    """
    withdraw: NotRequired[str | None]
    """
    The `id` of a question that needs no answer any more, or whose answer has been read.
    """


Rules = TypedDict(
    "Rules",
    {
        "except": list[str],
        "register_first": bool,
        "revision": int,
    },
)


class Search(TypedDict):
    """
    Which lines of a job's output to give. The default is its first page.

    The output is the job's log and then, if its tool gave back something else, that result.
    """

    after: NotRequired[str | None]
    """
    The `next` of the page before. Going on from it reads nothing twice.
    """
    grep: NotRequired[str | None]
    """
    Only the lines that match this regular expression.
    """
    last: NotRequired[bool]
    """
    Fill the page with the last such lines, and not the first.
    """
    limit: NotRequired[int | None]
    """
    The most lines on the page: at least 1. Any more than 10,000 counts as 10,000.
    """
    offset: NotRequired[int]
    """
    Pass over this many lines at the start, whether or not they match.
    """
    wait: NotRequired[str | Literal[0] | None]
    """
    Follow the job: wait up to this long for a line, and give none that it has yet to finish.
    """
    width: NotRequired[int | None]
    """
    Break a longer line into parts of at most this many bytes, each of which counts as a line.
    It is at least 80. The pattern still sees the whole line.
    """


SessionId: TypeAlias = str
"""
A session's name, chosen by the host.
"""


class StopRequest(TypedDict):
    """
    The parameters of `POST /v1/stop`.
    """

    cancel_jobs: NotRequired[bool]
    """
    Cancel the jobs first.
    """


Timestamp: TypeAlias = str
"""
A moment, as RFC 3339.
"""


class ToolInfo(TypedDict):
    """
    A tool as a model sees it.
    """

    annotations: Any
    """
    Hints for a host, as MCP spells them: `title`, `readOnlyHint` and so on. Nothing checks them.
    """
    description: str
    """
    What it does and when to use it.
    """
    input_schema: Any
    """
    The JSON Schema of its input.
    """
    instructions: str | None
    """
    Guidance for a model on all the tools of its plugin, such as an MCP server's `instructions`.
    Only one of those tools carries it.
    """
    name: str
    """
    The name to call it by.
    """


class ToolResult(TypedDict):
    """
    Everything that a tool gives back.
    """

    files: list[Attachment]
    """
    Images, resources and other files.
    """
    metadata: Any
    """
    Facts for the host, which a model is not shown.
    """
    structured: Any
    """
    What a program reads.
    """
    text: str
    """
    What a model reads.
    """


TroubleState: TypeAlias = Literal["starting", "retrying", "failed"]
"""
What becomes of a plugin that is in [`Trouble`].
"""


class WaitRequest(TypedDict):
    """
    The parameters of `POST /v1/jobs/{id}/wait`.
    """

    detached: NotRequired[bool]
    """
    Answer as soon as the job is in the background, too, as its call would.
    """
    peek: NotRequired[bool]
    """
    Leave the notice in the inbox.
    """
    ready: NotRequired[bool]
    """
    Answer as soon as the job is ready, too. This collects no notice.
    """
    session: NotRequired[SessionId | None]
    stream: NotRequired[bool]
    """
    Answer in frames, a line of JSON each.
    """
    timeout: NotRequired[str | Literal[0] | None]
    """
    After this long, answer with the job as it stands.
    """


class WaitsFor(TypedDict):
    """
    Why a job has not begun yet.
    """

    jobs: list[JobId]
    """
    The jobs that have yet to succeed.
    """
    place: int | None
    """
    Its place in line, where 1 is next. It has none while it waits for a job or a person.
    """
    queue: str | None
    """
    The queue that it needs a place in.
    """
    reason: str | None
    """
    What it waits for on another machine, such as `Slurm (Resources)`. It has been handed over then.
    """


class WithTextSettled1(TypedDict):
    """
    An answer, with one more field.
    """

    text: str
    """
    What to show a model: the result, or the placeholder of a job in the background.
    """


class Acks(TypedDict):
    """
    The body of `POST /v1/sessions/{s}/acks`, and its answer.
    """

    ids: list[NoticeId]
    """
    The notices.
    """


class Acting(TypedDict):
    """
    Who asks. A job's name is looked up in this session.
    """

    session: NotRequired[SessionId | None]


class CallRequest(TypedDict):
    """
    The body of `POST /v1/sessions/{s}/calls`.
    """

    background: NotRequired[bool | None]
    """
    Answer at once. A notice follows.
    """
    background_after: NotRequired[str | Literal[0] | None]
    """
    Move it to the background after this long.
    """
    by_task: NotRequired[bool | None]
    """
    The caller follows the job as a task, and fetches its ending by itself. A streamed answer
    withholds the notice even if the job is in the background, and no claimed batch takes it.
    """
    call_id: NotRequired[str | None]
    """
    The host's own id for the call, which its notices carry.
    """
    caller: NotRequired[Caller | None]
    default_background_after: NotRequired[str | Literal[0] | None]
    """
    Counts only where the call, the config and the tool set no `background_after`.
    """
    detach_within: NotRequired[str | Literal[0] | None]
    """
    Answer within this long of the request's arrival, if need be from the background. Neither
    the config nor an open question puts that off.
    """
    idle_timeout: NotRequired[str | Literal[0] | None]
    """
    Stop it after this long without output or progress.
    """
    input: NotRequired[Any]
    """
    What the tool's `input_schema` describes.
    """
    key: NotRequired[str | None]
    """
    A repeat with the same key gets the first call's job, and runs nothing. It is remembered
    for 90 days, even if the job is pruned.
    """
    name: NotRequired[str | None]
    """
    A name to use in place of the job's id.
    """
    parent: NotRequired[JobId | None]
    retry_key: NotRequired[str | None]
    """
    In place of `key`: one that the client made up for its own retries. It goes with its job.
    """
    timeout: NotRequired[str | Literal[0] | None]
    """
    Stop it after this long.
    """
    tool: str
    """
    The name of an active tool.
    """


class CancelRequest(TypedDict):
    """
    The parameters of `POST /v1/jobs/{id}/cancel`.
    """

    session: NotRequired[SessionId | None]
    stream: NotRequired[bool]
    """
    Answer in frames, a line of JSON each.
    """


class Cancelled(TypedDict):
    """
    The answer to `POST /v1/jobs/{id}/cancel`.
    """

    cancelled: bool
    """
    `false` if there was nothing to stop.
    """
    id: JobId
    """
    The job.
    """


class EndRequest(TypedDict):
    """
    The body of `POST /v1/external/{id}/end`.
    """

    error: NotRequired[str | None]
    """
    Why it failed.
    """
    output: NotRequired[str | None]
    """
    Text to add to the job's output.
    """
    output_offset: NotRequired[int | None]
    """
    How many bytes the owner wrote before `output`. With it, a repeat adds nothing twice.
    """
    result: NotRequired[PartialToolResult | None]
    state: EndState
    """
    How the work ended.
    """
    token: str
    """
    What the registration gave.
    """


class Event3(TypedDict):
    """
    A notice was acknowledged, or its question answered. There is none for a notice that goes with
    its job's ending or recovery, or with its session.
    """

    id: NoticeId
    """
    The notice.
    """
    session: SessionId
    """
    The inbox's session.
    """
    type: Literal["acknowledged"]


class Value(TypedDict):
    """
    The answer to `POST /v1/jobs/{id}/cancel`.
    """

    cancelled: bool
    """
    `false` if there was nothing to stop.
    """
    id: JobId
    """
    The job.
    """


class Answer(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    value: Value
    """
    The answer to `POST /v1/jobs/{id}/cancel`.
    """
    withheld: list[NoticeId]
    """
    The notices to acknowledge.
    """


class FrameCancelled2(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    answer: Answer
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """


class ValueItem(TypedDict):
    """
    A machine-made message to a session, offered until it is acknowledged.
    """

    by_task: NotRequired[bool]
    """
    Whether the job's caller follows it as a task, and fetches this ending by itself.
    """
    call_id: NotRequired[str | None]
    """
    The host's own id for that job's call.
    """
    exit_code: NotRequired[int | None]
    """
    The job's exit code.
    """
    id: NoticeId
    """
    The same each time it is offered. Keep it with the message to show that only once.
    """
    job: JobId
    """
    The job that it is about.
    """
    kind: NoticeKind
    """
    What it is about.
    """
    session: SessionId
    """
    The session that is told.
    """
    state: JobState
    """
    The job's state at the time.
    """
    text: str
    """
    All of it in words, as one escaped `<outlast-notice>` element.
    """
    wake: bool
    """
    Whether it is worth a model turn of its own. If not, it can wait for the next turn.
    """


class Answer5(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    value: list[ValueItem]
    withheld: list[NoticeId]
    """
    The notices to acknowledge.
    """


class FrameVecNotice2(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    answer: Answer5
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """


class LinkRequest(TypedDict):
    """
    The body of `POST /v1/sessions/{s}/links`.
    """

    session: SessionId
    """
    Another name for the same conversation.
    """


class Notice(TypedDict):
    """
    A machine-made message to a session, offered until it is acknowledged.
    """

    by_task: bool
    """
    Whether the job's caller follows it as a task, and fetches this ending by itself.
    """
    call_id: str | None
    """
    The host's own id for that job's call.
    """
    exit_code: int | None
    """
    The job's exit code.
    """
    id: NoticeId
    """
    The same each time it is offered. Keep it with the message to show that only once.
    """
    job: JobId
    """
    The job that it is about.
    """
    kind: NoticeKind
    """
    What it is about.
    """
    session: SessionId
    """
    The session that is told.
    """
    state: JobState
    """
    The job's state at the time.
    """
    text: str
    """
    All of it in words, as one escaped `<outlast-notice>` element.
    """
    wake: bool
    """
    Whether it is worth a model turn of its own. If not, it can wait for the next turn.
    """


class Outlook(TypedDict):
    """
    Whether a session has a notice that its waiter wants, or can get one.
    """

    notices: list[Notice]
    """
    One batch if the state is `due`, and otherwise empty.
    """
    state: OutlookState
    """
    The answer.
    """
    text: str
    """
    The batch as one message for a model.
    """


class Question(TypedDict):
    """
    An open question. It is withdrawn when it is answered or its job ends.
    """

    id: NoticeId
    """
    The id to answer it by, which is also the id of its notice.
    """
    kind: QuestionKind
    """
    What sort of answer it wants.
    """
    prompt: str
    """
    The question in words.
    """
    schema: Any
    """
    The JSON Schema of the value that an elicitation wants.
    """


class RestartRequest(TypedDict):
    """
    The body of `POST /v1/jobs/{id}/restart`.
    """

    caller: NotRequired[Caller | None]
    env: NotRequired[dict[str, str]]
    """
    Variables to add. Those that the job was given must be given again.
    """
    retry_key: NotRequired[str | None]
    """
    A repeat with the same key gets the first one's job, and restarts nothing.
    """
    session: NotRequired[SessionId | None]
    wait_ready: NotRequired[bool]
    """
    Answer only once the new job is ready or has ended. It is refused if it cannot become ready.
    """


class Trouble(TypedDict):
    """
    A plugin whose tools do not work at the moment.
    """

    message: str
    """
    The cause, and the next step.
    """
    plugin: str
    """
    Its id.
    """
    state: TroubleState
    """
    What becomes of it.
    """


class Event2(TypedDict):
    """
    A notice entered an inbox.
    """

    notice: Notice
    """
    The notice.
    """
    type: Literal["notice"]


class Value1(TypedDict):
    """
    Whether a session has a notice that its waiter wants, or can get one.
    """

    notices: list[Notice]
    """
    One batch if the state is `due`, and otherwise empty.
    """
    state: OutlookState
    """
    The answer.
    """
    text: str
    """
    The batch as one message for a model.
    """


class Answer1(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    value: Value1
    """
    Whether a session has a notice that its waiter wants, or can get one.
    """
    withheld: list[NoticeId]
    """
    The notices to acknowledge.
    """


class FrameOutlook2(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    answer: Answer1
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """


class Job(TypedDict):
    """
    A snapshot of one job, without its output.
    """

    after: list[JobId]
    """
    The jobs that it was launched to run after.
    """
    background: bool
    """
    Whether its ending comes as a notice.
    """
    call_id: str | None
    """
    The host's own id for the call.
    """
    child_session: SessionId | None
    command: str | None
    """
    The command of a shell job, cut to 128 KiB.
    """
    cwd: str | None
    """
    The directory of a shell job. For one on a remote, the directory here that it was launched from.
    """
    elapsed_ms: int
    """
    How long it had run when this snapshot was taken.
    """
    ended_at: Timestamp | None
    error: str | None
    """
    What went wrong, in words.
    """
    exit_code: int | None
    """
    The process's exit code.
    """
    id: JobId
    """
    Its id.
    """
    leftovers: list[Leftover]
    """
    Processes that were still running when it ended.
    """
    log_path: str | None
    """
    The file of its raw output.
    """
    name: str | None
    """
    A name that no other unfinished job of the session has.
    """
    never_ran: bool
    """
    Whether it is known to have ended before any of its work began.
    """
    parent: JobId | None
    progress: Progress | None
    questions: list[Question]
    """
    What it is waiting to be told.
    """
    queue: str | None
    """
    The queue that it was launched into.
    """
    ready: bool
    """
    Whether its ready pattern or port was seen.
    """
    remote: str | None
    """
    The remote that it runs on. While it is unfinished, an `error` says that this cannot be reached.
    """
    session: SessionId
    """
    The session that is told of its ending.
    """
    signal: int | None
    """
    The signal that ended the process.
    """
    started_at: Timestamp
    """
    When it was launched or, if it had to wait for a queue or a job, when it began to run.
    """
    state: JobState
    """
    Where it stands.
    """
    stop_confirmed: bool | None
    """
    For a stopped job: `false` if the work was not seen to be gone.
    """
    stopped_by: SessionId | None
    title: str
    """
    One line that says what it does.
    """
    tool: str
    """
    The tool that was called.
    """
    waits_for: WaitsFor | None


class Registered(TypedDict):
    """
    The answer to a registration.
    """

    job: Job
    """
    The job.
    """
    text: str
    """
    What to show a model, if the job is in the background or has ended. Otherwise it is empty.
    """
    token: str | None
    """
    What renews and ends the job. If it is null, do not run the work: the job is someone else's,
    or has ended.
    """


class Renewed(Job):
    """
    The answer to a renewal or an ending: the job, and two more fields.
    """

    answered: Answered | None
    text: str
    """
    What to show a model, if the job is in the background or has ended. Otherwise it is empty.
    """


class Report(Job):
    """
    A job with what it printed and gave back.
    """

    output: str
    """
    Its output, or else its result's text: cleaned and bounded.
    """
    result: ToolResult | None


Settled: TypeAlias = Report | Job
"""
The answer to a call.
"""


class Status(TypedDict):
    """
    The daemon, as `GET /v1/status` shows it.
    """

    pid: int
    """
    Its process id.
    """
    recovered: int
    """
    Jobs that were pending when this daemon started.
    """
    running: int
    """
    Unfinished jobs, of every session.
    """
    socket: str
    """
    Where it listens.
    """
    troubles: list[Trouble]
    """
    The plugins whose tools do not work at the moment, such as an MCP server that is down.
    """
    version: str
    """
    Its version of Outlast.
    """


class Stopped(TypedDict):
    """
    The daemon that is about to exit.
    """

    pid: int
    """
    Its process id.
    """
    survivors: list[Job]
    """
    The jobs that it was asked to cancel, and whose work or leftovers it did not see stop.
    """


class WithTextReport(Job):
    """
    An answer, with one more field.
    """

    output: str
    """
    Its output, or else its result's text: cleaned and bounded.
    """
    result: ToolResult | None
    text: str
    """
    What to show a model: the result, or the placeholder of a job in the background.
    """


class WithTextSettled2(Report, WithTextSettled1):
    """
    An answer, with one more field.
    """


class WithTextSettled3(Job, WithTextSettled1):
    """
    An answer, with one more field.
    """


WithTextSettled: TypeAlias = WithTextSettled2 | WithTextSettled3
"""
An answer, with one more field.
"""


class Event1(TypedDict):
    """
    A job was launched, changed, printed or ended.
    """

    job: Job
    """
    The job as it now is.
    """
    type: Literal["job"]


Event: TypeAlias = Event1 | Event2 | Event3 | Event4 | Event5 | Event6
"""
A change in a runtime. Events are for display: they are not stored, and only the inbox promises
delivery. Later versions may add types.
"""


class FrameCancelled1(TypedDict):
    """
    A call's job, as soon as it exists.
    """

    launched: Job
    """
    A call's job, as soon as it exists.
    """


FrameCancelled: TypeAlias = FrameCancelled1 | FrameCancelled2 | FrameCancelled3
"""
One line of a streamed answer. Later versions may add kinds: pass over those.
"""


class FrameOutlook1(TypedDict):
    """
    A call's job, as soon as it exists.
    """

    launched: Job
    """
    A call's job, as soon as it exists.
    """


FrameOutlook: TypeAlias = FrameOutlook1 | FrameOutlook2 | FrameOutlook3
"""
One line of a streamed answer. Later versions may add kinds: pass over those.
"""


class FrameRenewed1(TypedDict):
    """
    A call's job, as soon as it exists.
    """

    launched: Job
    """
    A call's job, as soon as it exists.
    """


class Value2(Job):
    """
    The answer to a renewal or an ending: the job, and two more fields.
    """

    answered: Answered | None
    text: str
    """
    What to show a model, if the job is in the background or has ended. Otherwise it is empty.
    """


class Answer2(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    value: Value2
    """
    The answer to a renewal or an ending: the job, and two more fields.
    """
    withheld: list[NoticeId]
    """
    The notices to acknowledge.
    """


class FrameRenewed2(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    answer: Answer2
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """


FrameRenewed: TypeAlias = FrameRenewed1 | FrameRenewed2 | FrameRenewed3
"""
One line of a streamed answer. Later versions may add kinds: pass over those.
"""


class FrameReport1(TypedDict):
    """
    A call's job, as soon as it exists.
    """

    launched: Job
    """
    A call's job, as soon as it exists.
    """


class Value3(Job):
    """
    An answer, with one more field.
    """

    output: str
    """
    Its output, or else its result's text: cleaned and bounded.
    """
    result: ToolResult | None
    text: str
    """
    What to show a model: the result, or the placeholder of a job in the background.
    """


class Answer3(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    value: Value3
    """
    An answer, with one more field.
    """
    withheld: list[NoticeId]
    """
    The notices to acknowledge.
    """


class FrameReport2(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    answer: Answer3
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """


FrameReport: TypeAlias = FrameReport1 | FrameReport2 | FrameReport3
"""
One line of a streamed answer. Later versions may add kinds: pass over those.
"""


class FrameSettled1(TypedDict):
    """
    A call's job, as soon as it exists.
    """

    launched: Job
    """
    A call's job, as soon as it exists.
    """


class Value42(Report, Value41):
    """
    An answer, with one more field.
    """


class Value43(Job, Value41):
    """
    An answer, with one more field.
    """


Value4: TypeAlias = Value42 | Value43
"""
An answer, with one more field.
"""


class Answer4(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    value: Value4
    """
    An answer, with one more field.
    """
    withheld: list[NoticeId]
    """
    The notices to acknowledge.
    """


class FrameSettled2(TypedDict):
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """

    answer: Answer4
    """
    The answer. The notices that it makes needless are withheld while the connection stays open:
    pass the answer on, acknowledge them, then close.
    """


FrameSettled: TypeAlias = FrameSettled1 | FrameSettled2 | FrameSettled3
"""
One line of a streamed answer. Later versions may add kinds: pass over those.
"""


class FrameVecNotice1(TypedDict):
    """
    A call's job, as soon as it exists.
    """

    launched: Job
    """
    A call's job, as soon as it exists.
    """


FrameVecNotice: TypeAlias = FrameVecNotice1 | FrameVecNotice2 | FrameVecNotice3
"""
One line of a streamed answer. Later versions may add kinds: pass over those.
"""
