"""The types of the HTTP API. scripts/generate writes this file from openapi.json."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field
from typing_extensions import TypeAliasType

from abide_sdk._model import Model


class AgUiEvent(Model):
    """An event as AG-UI 1.0 defines it."""

    type: str


AgUiResumeStatus = TypeAliasType(
    "AgUiResumeStatus",
    Annotated[Literal["resolved", "cancelled"] | str, Field(union_mode="left_to_right")],
)
"""A cancelled interrupt counts as denied."""


class AgUiToolCall(Model):
    """A call in one of the assistant's messages."""

    id: str


class AgentChoice(Model):
    """The agent to use."""

    agent: str | None = None
    """One of the server's named agents, or null for the default one."""


class AnswerAllow(Model):
    """Run this call."""

    type: Literal["allow"]


class AnswerAllowSession(Model):
    """Run this call, and later calls of its tool in this session that no rule denies."""

    type: Literal["allow-session"]


class AnswerDeny(Model):
    """Do not run this call, or decline the question."""

    type: Literal["deny"]
    reason: str | None = None
    """What the model is told."""


class AnswerText(Model):
    """The answer to a question."""

    type: Literal["text"]
    text: str
    """The answer."""


BlobId = TypeAliasType("BlobId", str)
"""The SHA-256 of a blob, in lower-case hexadecimal."""


class Budget(Model):
    """What a session and its children may spend in all. A budget that is left out stays as it is."""

    tokens: int | None = None
    """Input and output together."""
    cost_micros: Annotated[int | None, Field(alias="costMicros")] = None
    """In millionths of a US dollar. The model must have a known price."""


class CallResult(Model):
    """The result of a call: one of `output` and `error`."""

    token: str | None = None
    """The token of the worker's claim. A callback has none."""
    output: str | None = None
    """What the model reads if the call has succeeded."""
    error: str | None = None
    """What the model reads if the call has failed."""


CallStage = TypeAliasType(
    "CallStage", Annotated[Literal["guard", "run"] | str, Field(union_mode="left_to_right")]
)
"""
What a worker is to do with a call.

- `guard`: Say whether it may run, and have no other effect.
- `run`: Run it.
"""


class CallStateDeferred(Model):
    """It has not started: it waits for a person or for its turn."""

    status: Literal["deferred"]


class CallStatePending(Model):
    """Its arguments are still arriving."""

    status: Literal["pending"]


class CallStateRunning(Model):
    """It has started."""

    status: Literal["running"]


class ClaimRequest(Model):
    """A worker's request for calls."""

    id: str
    """
    New for each request, and unique among all workers. The same one again gives the calls that it
    still holds.
    """
    queue: str | None = None
    """Default: `default`."""
    tools: list[str] | None = None
    """The tools that the worker has. Default: any."""
    limit: int | None = None
    """The most to claim, up to 1,000. With 0 it gives only what this `id` holds. Default: 1."""
    lease_ms: Annotated[int | None, Field(alias="leaseMs")] = None
    """How long each claim lasts without a heartbeat. Default: 30,000."""
    wait_ms: Annotated[int | None, Field(alias="waitMs")] = None
    """How long to wait if nothing is on offer. Default: 0."""
    worker: str | None = None
    """The worker's name, for the log."""
    all_tenants: Annotated[bool, Field(alias="allTenants")] = False
    """
    With the server's own token and no `tenant`: take every tenant's calls. Report on each with
    its own `tenant`.
    """


class Deferral(Model):
    """Leaves a call's result to a callback."""

    token: str
    """The claim's token."""
    timeout_ms: Annotated[int | None, Field(alias="timeoutMs")] = None
    """How long the callback has. Default: what the tool's definition says."""


Delivery = TypeAliasType(
    "Delivery", Annotated[Literal["steer", "queue"] | str, Field(union_mode="left_to_right")]
)
"""
When a prompt enters the conversation.

- `steer`: At the next step, even in the middle of other work.
- `queue`: Once the work in hand has its answer.
"""


DeltaKind = TypeAliasType(
    "DeltaKind",
    Annotated[
        Literal["text.delta", "reasoning.delta", "tool.input.delta", "compaction.delta"] | str,
        Field(union_mode="left_to_right"),
    ],
)
"""
What a [`Delta`] adds to.

- `text.delta`: The assistant's text.
- `reasoning.delta`: The assistant's reasoning.
- `tool.input.delta`: The arguments of a tool call.
- `compaction.delta`: A summary of earlier history.
"""


class Empty(Model):
    """A body with no fields."""

    model_config = ConfigDict(
        extra="forbid",
    )


FailureKind = TypeAliasType(
    "FailureKind",
    Annotated[
        Literal[
            "transient",
            "context-overflow",
            "auth",
            "quota",
            "invalid-request",
            "invalid-stream",
            "output-limit",
            "refusal",
            "invalid-output",
            "step-limit",
            "tool",
            "invalid-call",
            "denied",
            "timeout",
            "interrupted",
            "restart",
            "unknown-outcome",
            "budget",
            "unknown",
        ]
        | str,
        Field(union_mode="left_to_right"),
    ],
)
"""
The class of a [`Failure`].

- `transient`: The provider may succeed if it is asked again.
- `context-overflow`: The request is too large for the model, in tokens or in bytes.
- `auth`: The provider refused the key.
- `quota`: The account has no credit left.
- `invalid-request`: The provider refused the request itself.
- `invalid-stream`: The provider's stream broke its protocol.
- `output-limit`: The answer was cut off by the output limit.
- `refusal`: The model declined, or a content filter stopped it.
- `invalid-output`: The answer does not match the prompt's schema, is empty, or is a tool call written as text.
- `step-limit`: The agent's step allowance ran out, or too many steps in a row had only failing calls.
- `tool`: The tool ran and reported an error, or panicked.
- `invalid-call`: The call names no known tool, or its arguments are not valid. It did not run.
- `denied`: A rule, a guard or a person refused the call, or its approval expired. It did not run.
- `timeout`: The call ran or waited past its time limit.
- `interrupted`: An interrupt stopped it.
- `restart`: The process that drove the session went away.
- `unknown-outcome`: The tool was cut off and may or may not have taken effect.
- `budget`: A child session has spent its share of a budget, or has a model that a budget of money refuses.
- `unknown`: Any other cause, and any class that this version does not know.
"""


class FileVersionAbsent(Model):
    """There is no file."""

    type: Literal["absent"]


class FileVersionSaved(Model):
    """A regular file."""

    type: Literal["saved"]
    blob: BlobId
    """Where its bytes are."""
    mode: int
    """Its Unix permissions."""


class FileVersionTooLarge(Model):
    """A file that is too large to keep."""

    type: Literal["too-large"]


Finish = TypeAliasType(
    "Finish",
    Annotated[
        Literal["stop", "tool-calls", "length", "refusal", "pause", "error", "other"] | str,
        Field(union_mode="left_to_right"),
    ],
)
"""
Why a response ended.

- `stop`: The model had no more to say.
- `tool-calls`: The model waits for the results of its calls.
- `length`: The output limit or the context window cut it off.
- `refusal`: The model declined, or a content filter stopped it.
- `pause`: The provider paused its hosted tools and wants the request again.
- `error`: The step failed.
- `other`: A reason that this version does not know.
"""


class Health(Model):
    """The check has passed."""

    status: str
    """Always `ok`."""


class Heartbeat(Model):
    """Renews a claim's lease."""

    token: str
    """The claim's token."""
    progress: str | None = None
    """What the tool is doing, in one line for people. At most one a second is recorded."""


class HeartbeatReply(Model):
    """Whether a worker should go on with a call."""

    cancelled: bool
    """If true, the claim is over: the tool should stop, and its result would be refused."""


class Image(Model):
    """An image whose bytes are a blob of the session."""

    blob: BlobId
    """Where the bytes are."""
    media_type: Annotated[str, Field(alias="mediaType")]
    """Such as `image/png`."""


MessageKind = TypeAliasType(
    "MessageKind",
    Annotated[
        Literal["user", "assistant", "synthetic", "system", "shell", "summary"] | str,
        Field(union_mode="left_to_right"),
    ],
)
"""
A [`MessageBody`] without its content.

- `user`: [`MessageBody::User`].
- `assistant`: [`MessageBody::Assistant`].
- `synthetic`: [`MessageBody::Synthetic`].
- `system`: [`MessageBody::System`].
- `shell`: [`MessageBody::Shell`].
- `summary`: [`MessageBody::Summary`].
"""


class ModelChoice(Model):
    """The model to use."""

    model: str | None = None
    """One of the server's named models, or null for the default one."""


class NewAnswerAllow(Model):
    """Run this call."""

    type: Literal["allow"]
    by: str | None = None


class NewAnswerAllowSession(Model):
    """Run this call, and later calls of its tool in this session that no rule denies."""

    type: Literal["allow-session"]
    by: str | None = None


class NewAnswerDeny(Model):
    """Do not run this call, or decline the question. The model is told the reason."""

    type: Literal["deny"]
    reason: str | None = None
    by: str | None = None


class NewAnswerText(Model):
    """The answer to a question."""

    type: Literal["text"]
    text: str
    by: str | None = None


class NewImage(Model):
    """An image for the model to see."""

    media_type: Annotated[str, Field(alias="mediaType")]
    """Such as `image/png`."""
    data: str
    """Its bytes, in base64."""


class NewPdf(Model):
    """A PDF for the model to read."""

    name: str
    """The file's name."""
    data: str
    """Its bytes, in base64."""


class NewSchedule(Model):
    """A schedule to set."""

    cron: str
    """When it fires, such as `0 9 * * MON-FRI`."""
    timezone: str | None = None
    """The IANA time zone that `cron` is read in, such as `Europe/Paris`. Default: `UTC`."""
    text: str
    """The text of each prompt."""


class NextPrompt(Model):
    text: str | None = None
    """A prompt to take as sent. It is not stored."""


class NoticeCaughtUp(Model):
    """All that was in the log when the stream began has been sent."""

    type: Literal["caught-up"]


NoticeId = TypeAliasType("NoticeId", Annotated[str, Field(pattern="^[0-9]{1,19}$")])


Order = TypeAliasType(
    "Order", Annotated[Literal["asc", "desc"] | str, Field(union_mode="left_to_right")]
)
"""Oldest first, or newest first."""


OutcomeStatus = TypeAliasType(
    "OutcomeStatus",
    Annotated[
        Literal["completed", "failed", "interrupted", "cancelled"] | str,
        Field(union_mode="left_to_right"),
    ],
)
"""
The four ends of a prompt.

- `completed`: The model gave a whole answer.
- `failed`: It did not, and the error says why.
- `interrupted`: An interrupt stopped the work.
- `cancelled`: It was taken out of the inbox before it ran.
"""


class PartOpaque(Model):
    """A block that only its provider understands."""

    type: Literal["opaque"]
    opaque: Any
    """The block, verbatim."""


class PartReasoning(Model):
    """The model's reasoning."""

    type: Literal["reasoning"]
    text: str
    """The readable share of it."""
    opaque: Any | None = None
    """What the provider needs back with it, such as a signature."""


class PartText(Model):
    """Text for the user."""

    type: Literal["text"]
    text: str
    """The text."""
    opaque: Any | None = None
    """What the provider needs back with it."""


class PastCall(Model):
    """A tool call in a [`PastMessage`]."""

    id: str
    """What its result names it by."""
    name: str
    """The tool. The session need not have it."""
    arguments: str
    """A JSON object, as text."""


class PastMessageAssistant(Model):
    """What the model said, and the tools that it called."""

    role: Literal["assistant"]
    text: str = ""
    """The text. It may be empty if there are calls."""
    calls: Annotated[list[PastCall], Field(validate_default=True)] = []
    """Each needs a `tool` message before any other message follows."""


class PastMessageSystem(Model):
    """
    Instructions that the model was given. They are kept as a note in the conversation, and do
    not become the session's system text.
    """

    role: Literal["system"]
    text: str
    """The text."""


class PastMessageTool(Model):
    """The result of a call in the assistant message before it."""

    role: Literal["tool"]
    call_id: Annotated[str, Field(alias="callId")]
    """The call's id."""
    text: str
    """Its output, or its error."""
    is_error: Annotated[bool, Field(alias="isError")] = False
    """Whether `text` is an error."""


class PastMessageUser(Model):
    """What the user said."""

    role: Literal["user"]
    text: str
    """The text."""


class Pdf(Model):
    """A PDF whose bytes are a blob of the session."""

    blob: BlobId
    """Where the bytes are."""
    name: str
    """The file's name, which the model sees."""


Permission = TypeAliasType(
    "Permission",
    Annotated[Literal["allow", "ask", "deny"] | str, Field(union_mode="left_to_right")],
)
"""
What a [`Rule`] does with a call.

- `allow`: Runs it.
- `ask`: Waits for a person.
- `deny`: Refuses it.
"""


Phase = TypeAliasType(
    "Phase",
    Annotated[
        Literal["safe", "continue", "unknown", "stopping", "waiting"] | str,
        Field(union_mode="left_to_right"),
    ],
)
"""
What the log says is in flight. Every run enters by it.

- `safe`: Nothing is in flight, and no request is owed.
- `continue`: A provider request is owed.
- `unknown`: A step or a compaction is open.
- `stopping`: An interrupt is not yet settled.
- `waiting`: Nothing runs until a person answers, a timer is due or a suspended call has its result.
"""


ProblemType = TypeAliasType(
    "ProblemType",
    Annotated[
        Literal[
            "invalid-request",
            "not-offered",
            "unauthorized",
            "other-directory",
            "read-only",
            "not-found",
            "method-not-allowed",
            "conflict",
            "prompt-conflict",
            "answer-conflict",
            "unrunnable",
            "too-large",
            "inbox-full",
            "too-many-runs",
            "too-many-streams",
            "overloaded",
            "internal",
            "unavailable",
            "request-timeout",
            "result-conflict",
            "forbidden",
            "cursor-expired",
            "spending-limit",
        ]
        | str,
        Field(union_mode="left_to_right"),
    ],
)
"""The class of a problem. Codes never change their meaning, and more may be added."""


PromptId = TypeAliasType(
    "PromptId", Annotated[str, Field(pattern="^[A-Za-z0-9][A-Za-z0-9_.:@-]*$")]
)


class Question(Model):
    """A question for a person."""

    text: str
    """The question."""
    options: list[str] | None = None
    """Suggested answers. Any other is accepted too."""


class ReasonApproval(Model):
    """A call waits for approval."""

    type: Literal["approval"]


class ReasonCostBudget(Model):
    """The budget of money is spent."""

    type: Literal["cost-budget"]
    micros: int
    """The budget, in millionths of a US dollar."""


class ReasonCrashLoop(Model):
    """Recovery has given up."""

    type: Literal["crash-loop"]
    attempts: int
    """How often it tried."""


class ReasonIsolated(Model):
    """It was running at several crashes in a row, and waits for its turn to take a step alone."""

    type: Literal["isolated"]


class ReasonNoWorker(Model):
    """A call is offered, and no worker has claimed it."""

    type: Literal["no-worker"]
    queue: str
    """Where it is offered."""
    tool: str
    """Its tool."""


class ReasonOther(Model):
    """A reason that this version does not know."""

    type: Literal["other"]


class ReasonQuestion(Model):
    """A call waits for the answer to its question."""

    type: Literal["question"]


class ReasonQueued(Model):
    """No runtime has taken it yet: all run slots are in use, or no runtime of its pool is up."""

    type: Literal["queued"]


class ReasonTokenBudget(Model):
    """The token budget is spent."""

    type: Literal["token-budget"]
    budget: int
    """The budget."""


class ReasonUnpricedModel(Model):
    """It has a budget of money, and its model has no known price."""

    type: Literal["unpriced-model"]
    model: str
    """The protocol and model."""


class ReasonUnrunnable(Model):
    """The runtime that was asked cannot run it, and leaves it to one that can."""

    type: Literal["unrunnable"]
    message: str
    """What that runtime lacks."""


class ReasonWorker(Model):
    """A worker has claimed a call."""

    type: Literal["worker"]
    tool: str
    """Its tool."""


class Release(Model):
    """Gives back a call that the worker has not started."""

    token: str
    """The claim's token."""


class RemoteTool(Model):
    """A tool that a worker runs."""

    name: str
    """1 to 64 ASCII letters, digits, `_` or `-`."""
    description: str | None = None
    """Tells the model when and how to use it."""
    input_schema: Annotated[dict[str, Any], Field(alias="inputSchema")]
    """The JSON Schema of its arguments. A worker gets only calls that match it."""
    repeatable: bool | None = None
    """Whether a call whose worker was lost is offered again, with the same key."""
    needs_approval: Annotated[bool | None, Field(alias="needsApproval")] = None
    """Whether a person must approve a call that no rule covers."""
    approve_each_call: Annotated[bool | None, Field(alias="approveEachCall")] = None
    """Whether it needs approval, and nobody can allow it for a whole session."""
    guarded: bool | None = None
    """Whether a worker first gives a verdict on each call, before any person is asked."""
    defers: bool | None = None
    """Whether a call may leave its result to a callback."""
    timeout_ms: Annotated[int | None, Field(alias="timeoutMs")] = None
    """How long a call waits for a worker, and then how long the worker has. Default: no limit."""
    callback_timeout_ms: Annotated[int | None, Field(alias="callbackTimeoutMs")] = None
    """How long a call waits for its callback. Default: `timeoutMs`, or else a day."""
    approval_timeout_ms: Annotated[int | None, Field(alias="approvalTimeoutMs")] = None
    """How long its approvals wait for a person, in place of the runtime's default."""


RequestEnd = TypeAliasType(
    "RequestEnd",
    Annotated[
        Literal["allowed", "denied", "answered", "withdrawn", "expired", "other"] | str,
        Field(union_mode="left_to_right"),
    ],
)
"""
How a request was closed.

- `allowed`: A person allowed the call.
- `denied`: A person denied the call, or declined the question.
- `answered`: A person answered the question.
- `withdrawn`: Its call ended first, as after an interrupt.
- `expired`: Nobody answered in time.
- `other`: A way that this version does not know.
"""


RequestId = TypeAliasType(
    "RequestId", Annotated[str, Field(pattern="^[A-Za-z0-9][A-Za-z0-9_.:@-]*$")]
)


RequestKind = TypeAliasType(
    "RequestKind",
    Annotated[Literal["approval", "question", "other"] | str, Field(union_mode="left_to_right")],
)
"""
What a request asks for.

- `approval`: Permission to run a call.
- `question`: An answer in words.
- `other`: A kind that this version does not know.
"""


class ResolutionExpired(Model):
    """Nobody answered in time, which counts as a denial."""

    status: Literal["expired"]


class ResolutionWithdrawn(Model):
    """Its call ended first, as after an interrupt."""

    status: Literal["withdrawn"]


ResolvedBy = TypeAliasType(
    "ResolvedBy",
    Annotated[
        Literal["callback", "child", "deadline", "prompt", "worker", "lost-worker", "other"] | str,
        Field(union_mode="left_to_right"),
    ],
)
"""
What gave a call its result, when that was not its tool.

- `callback`: A process that had its key.
- `child`: Its child session.
- `deadline`: The clock.
- `prompt`: A steering prompt.
- `worker`: The worker that had claimed it.
- `lost-worker`: The end of its worker's claim.
- `other`: A cause that this version does not know.
"""


class Revert(Model):
    """Where to go back to."""

    to: int
    """The `seq` of the last message to keep, or 0 to keep none."""
    stage: bool = False
    """Only propose it. The session admits no prompt until the revert is done or dropped."""


SessionId = TypeAliasType(
    "SessionId", Annotated[str, Field(pattern="^[A-Za-z0-9][A-Za-z0-9_.:@-]*$")]
)


class Setup(Model):
    """What the host, and only the host, decides for a session. An import clears all of it."""

    directory: str | None = None
    """Where its tools work."""
    token_budget: Annotated[int | None, Field(alias="tokenBudget")] = None
    """The session is parked once it and its children have spent this many tokens."""
    cost_budget_micros: Annotated[int | None, Field(alias="costBudgetMicros")] = None
    """
    The session is parked once it and its children have spent this many millionths of a US
    dollar, or if its model has no known price.
    """


Sort = TypeAliasType("Sort", Literal["updated"])
"""With `updated`, the session with the latest event comes first."""


class SourceValue(Model):
    """What one context source says."""

    key: str
    """The source."""
    text: str | None
    """Absent if it no longer says anything."""


Status = TypeAliasType(
    "Status",
    Annotated[
        Literal["idle", "running", "waiting", "failed", "parked"] | str,
        Field(union_mode="left_to_right"),
    ],
)
"""
What a session is doing.

- `idle`: No work is requested.
- `running`: Requested work has not finished.
- `waiting`: It waits for a person, a time, a callback, a child or a worker.
- `failed`: As idle, but its last prompt failed.
- `parked`: It does nothing until it is resumed.
"""


class SubagentDefinition(Model):
    """A tool that runs a child session, and returns its answer."""

    name: str
    """The tool's name: 1 to 64 ASCII letters, digits, `_` or `-`."""
    description: str | None = None
    """Tells the parent's model when and how to use it."""
    system: str | None = None
    """The child's system text. Default: its parent's."""
    tools: list[str] | None = None
    """Which of the definition's tools the child has. Default: none."""
    input_schema: Annotated[dict[str, Any] | None, Field(alias="inputSchema")] = None
    """
    The JSON Schema of the tool's arguments, which are the child's prompt. Default: one text,
    named `prompt`.
    """
    output_schema: Annotated[dict[str, Any] | None, Field(alias="outputSchema")] = None
    """A JSON Schema that the child's answer must match."""


Tenant = TypeAliasType("Tenant", Annotated[str, Field(pattern="^[A-Za-z0-9][A-Za-z0-9_.:@-]*$")])


Timestamp = TypeAliasType("Timestamp", int)
"""Milliseconds since the Unix epoch. Time never orders events; their sequence does."""


TodoStatus = TypeAliasType(
    "TodoStatus",
    Annotated[
        Literal["pending", "in_progress", "completed", "cancelled"] | str,
        Field(union_mode="left_to_right"),
    ],
)
"""
How far a [`Todo`] has come.

- `pending`: Not begun.
- `in_progress`: Being worked on.
- `completed`: Done.
- `cancelled`: No longer needed.
"""


class TokenRights(Model):
    """What a scoped token allows."""

    scopes: list[str]
    """Its scopes, such as `read`."""
    tenant: Tenant | None
    """The tenant that it reaches, or null for the default one."""
    session: SessionId | None
    """The only session that it reaches, if it is limited to one."""
    subject: str | None
    """Who has it."""
    expires_at: Annotated[Timestamp, Field(alias="expiresAt")]
    """When it stops working."""


class ToolOutput(Model):
    """What a tool gives the model."""

    text: str
    """The text."""
    images: list[Image] | None = None
    """Images that go with it."""
    pdfs: list[Pdf] | None = None
    """PDFs that go with it."""
    unsuccessful: bool | None = None
    """
    The tool has worked, but what it ran has not, as when a command exits with 1. The model gets
    the text as an ordinary result.
    """


class UnrestoredFile(Model):
    """A file that a revert has left as it was."""

    path: str
    """Relative to the session's directory."""
    reason: str
    """Why."""


class Usage(Model):
    """Tokens that were spent, and their cost."""

    input: int
    """All input, cached or not."""
    output: int
    """All output, reasoning included."""
    reasoning: int | None = None
    """The share of `output` that was reasoning."""
    cache_read: Annotated[int | None, Field(alias="cacheRead")] = None
    """The share of `input` that was read from the cache."""
    cache_write: Annotated[int | None, Field(alias="cacheWrite")] = None
    """The share of `input` that was written to the cache."""
    estimated: int | None = None
    """
    An estimate for the responses whose server reported no usage. It is in neither `input` nor
    `output`, and is made only if the session has a budget or a tenant, or the model has a price.
    """
    cost_micros: Annotated[int | None, Field(alias="costMicros")] = None
    """What it cost, in millionths of a US dollar. Absent if any of it has no known price."""


UsageBy = TypeAliasType(
    "UsageBy", Annotated[Literal["model", "tenant", "day"] | str, Field(union_mode="left_to_right")]
)
"""
How to break spending down.

- `model`: By protocol and model.
- `tenant`: By tenant.
- `day`: By day, in UTC.
"""


class UsageTotal(Model):
    """What one model, one tenant or one day has spent."""

    key: str | None
    """The model, the tenant or a date such as `2026-01-31`. The default tenant's is null."""
    input: int
    """All input, cached or not."""
    output: int
    """All output, reasoning included."""
    cache_read: Annotated[int, Field(alias="cacheRead")]
    """The share of `input` that was read from the cache."""
    cache_write: Annotated[int, Field(alias="cacheWrite")]
    """The share of `input` that was written to the cache."""
    estimated: int
    """An estimate for the responses whose server reported no usage."""
    cost_micros: Annotated[int | None, Field(alias="costMicros")]
    """In millionths of a US dollar. Null if any of it has no known price."""


class UsageTotalPage(Model):
    """One page of a list."""

    items: list[UsageTotal]
    """The entries."""
    next: str | None
    """The `cursor` of the next page, or null at the end."""


class WaitCallback(Model):
    """A result from any process that has the call's key."""

    type: Literal["callback"]
    key: str
    """The call's idempotency key."""
    deadline: Timestamp
    """When the call fails, if no result has come."""


class WaitChild(Model):
    """The outcome of a child session."""

    type: Literal["child"]
    session: SessionId
    """The child."""


class WaitTime(Model):
    """A time. A steering prompt ends the wait early."""

    type: Literal["time"]
    until: Timestamp
    """When the call succeeds."""


class WaitWorker(Model):
    """A worker."""

    type: Literal["worker"]
    queue: str
    """Where the call is offered."""
    stage: CallStage
    """What the worker is to do."""
    claimed: bool
    """Whether a worker has it. Until then, this stage is known not to have started."""
    deadline: Timestamp | None = None
    """When the call fails, if no worker has claimed it or the worker has not finished."""


class WorkerClaim(Model):
    """A worker's right to a call. Its lease is renewed outside the log."""

    request: str
    """The id of the worker's request, which may have claimed other calls too."""
    worker: str | None = None
    """The worker's name, if it gave one."""
    token: str
    """Tells this claim from any other on the call."""
    lease_ms: Annotated[int, Field(alias="leaseMs")]
    """How long it lasts without a heartbeat."""


KnownAnswer = TypeAliasType(
    "KnownAnswer",
    Annotated[
        AnswerAllow | AnswerAllowSession | AnswerDeny | AnswerText, Field(discriminator="type")
    ],
)


class UnknownAnswer(Model):
    """A kind of `Answer` that is newer than this package."""

    type: str


class UnknownCallState(Model):
    """A kind of `CallState` that is newer than this package."""

    status: str


class UnknownEvent(Model):
    """A kind of `Event` that is newer than this package."""

    type: str
    seq: int
    time: Timestamp
    data: dict[str, Any]


class EventAgentSwitched1Data(Model):
    agent: str | None
    """Absent for the default agent."""


class EventBlockAdded1Data(Model):
    part: int
    """Its place in the step."""
    opaque: Any
    """The block, verbatim."""


class EventChildEnded1Data(Model):
    part: int
    """The call."""
    usage: Usage
    """What it and its descendants spent."""
    descendants: int
    """How many descendants it had."""


class EventChildInterrupted1Data(Model):
    part: int
    """The call."""


class EventChildStarted1Data(Model):
    part: int
    """The call."""


class EventCompactionEnded1Data(Model):
    summary: str
    """The summary."""
    usage: Usage
    """What it cost."""


class EventConfigured1Data(Model):
    setup: Setup
    """All of the new set-up."""


class EventContextEstablished1Data(Model):
    sources: list[SourceValue]
    """The sources that had something to say."""


class EventContextUnavailable1Data(Model):
    message: str
    """The source, and what went wrong."""
    at: Timestamp
    """When it is read again."""


class EventContextUpdated1Data(Model):
    sources: list[SourceValue]
    """Those that changed."""


class EventDetached1Data(Model):
    pool: str
    """The session's pool from here on."""
    attributes: dict[str, str] | None = None
    """Its attributes from here on."""
    untrusted: bool | None = None
    """
    Whether their source is not trusted. A new context epoch then begins, so that it has
    no say in the system text.
    """


class EventFilesRestored1Data(Model):
    left: list[UnrestoredFile] | None = None
    """Those that could not be."""


class EventModelSwitched1Data(Model):
    model: str | None
    """Absent for the agent's own model."""


class EventOutputRejected1Data(Model):
    text: str
    """What the model is told."""


class EventPermissionRequested1Data(Model):
    id: RequestId
    """The request."""
    part: int
    """The call."""
    expires_at: Annotated[Timestamp | None, Field(alias="expiresAt")] = None
    """When it expires."""
    once: bool | None = None
    """Whether only this call can be allowed, and not the tool for the session."""


class EventPromptCancelled1Data(Model):
    id: PromptId
    """The prompt."""


class EventPromptExecutionRequested1Data(Model):
    id: PromptId
    """The prompt."""


class EventQuestionAsked1Data(Model):
    id: RequestId
    """The request."""
    part: int | None = None
    """The call that waits for the answer, if any does."""
    question: Question
    """The question."""
    expires_at: Annotated[Timestamp | None, Field(alias="expiresAt")] = None
    """When it expires."""


class EventReasoningEnded1Data(Model):
    part: int
    """Its place in the step."""
    text: str
    """All of it."""
    opaque: Any | None = None
    """What the provider needs back."""


class EventReasoningStarted1Data(Model):
    part: int
    """Its place in the step."""


class EventRecoveryQuarantined1Data(Model):
    error: str
    """Why."""


class EventRequestExpired1Data(Model):
    id: RequestId
    """The request."""


class EventRetryAdmitted1Data(Model):
    id: PromptId
    """Its idempotency key."""
    output_schema: Annotated[Any | None, Field(alias="outputSchema")] = None
    """The schema that the failed turn's answer had to match."""


class EventRevertStaged1Data(Model):
    to: int
    """The last message to keep."""


class EventScheduleFired1Data(Model):
    name: str
    """The schedule."""
    prompt: PromptId
    """The prompt that stands for the firing."""
    next: Timestamp
    """When it fires next."""


class EventScheduleRemoved1Data(Model):
    name: str
    """The schedule."""


class EventShellEnded1Data(Model):
    command: str
    """The command line."""
    output: str
    """What it printed."""


class EventStepEnded1Data(Model):
    finish: Finish
    """Why its response ended."""
    usage: Usage | None = None
    """What it cost, beyond any pause."""


class EventStepStarted1Data(Model):
    origin: str
    """The protocol and model."""
    last: bool | None = None
    """Whether this is the last step that the agent is allowed."""


class EventSynthetic1Data(Model):
    text: str
    """The text."""


class EventTextEnded1Data(Model):
    part: int
    """Its place in the step."""
    text: str
    """All of it."""
    opaque: Any | None = None
    """What the provider needs back."""


class EventTextStarted1Data(Model):
    part: int
    """Its place in the step."""


class EventToolCalled1Data(Model):
    part: int
    """Its place in the step."""
    key: str | None = None
    """Its idempotency key. A hosted call has none."""
    deferred: bool | None = None
    """Whether it starts only on a `tool.started`."""
    repeatable: bool | None = None
    """Whether its tool declared that it may be run again."""
    defers: bool | None = None
    """Whether its tool declared that a callback may give its result."""
    remote: bool | None = None
    """Whether a worker is to run it."""
    result_guarded: Annotated[bool | None, Field(alias="resultGuarded")] = None
    """Whether guards must see its result before that is stored."""
    mended: str | None = None
    """The arguments that it runs with, if the model's had to be mended to fit the schema."""


class EventToolClaimed1Data(Model):
    part: int
    """Its place in the step."""
    claim: WorkerClaim
    """The claim."""
    deadline: Timestamp | None = None
    """When it fails, if the worker has not finished."""


class EventToolEscalated1Data(Model):
    part: int
    """Its place in the step."""
    reason: str
    """What the person is told."""


class EventToolGuarded1Data(Model):
    part: int
    """Its place in the step."""
    verdict: Permission
    """What the guard said."""
    reason: str | None = None
    """Why. The model reads the reason for a denial, and a person the reason for asking."""
    by_worker: Annotated[bool | None, Field(alias="byWorker")] = None
    """Whether a worker has said so, and not the runtime's own guards."""


class EventToolInputEnded1Data(Model):
    part: int
    """Its place in the step."""
    arguments: str
    """As the model wrote them."""
    opaque: Any | None = None
    """What the provider needs back."""


class EventToolInputStarted1Data(Model):
    part: int
    """Its place in the step."""
    id: str
    """The provider's id for it."""
    name: str
    """The tool."""
    hosted: bool | None = None
    """Whether the provider executes it."""


class EventToolOffered1Data(Model):
    part: int
    """Its place in the step."""
    queue: str
    """Where workers find it."""
    stage: CallStage
    """What a worker is to do."""
    deadline: Timestamp | None = None
    """When it fails, if no worker has claimed it."""


class EventToolProgress1Data(Model):
    part: int
    """Its place in the step."""
    text: str
    """One line for people."""


class EventToolRetried1Data(Model):
    part: int
    """Its place in the step."""
    cause: str
    """What cut it off."""


class EventToolStarted1Data(Model):
    part: int
    """Its place in the step."""


class EventToolSuccess1Data(Model):
    part: int
    """Its place in the step."""
    output: ToolOutput
    """The result."""
    opaque: Any | None = None
    """The provider's own form of a hosted result."""
    by: Annotated[ResolvedBy | None, Field(union_mode="left_to_right")] = None
    """What gave the result, if the tool did not."""


class EventUsageAdded1Data(Model):
    origin: str
    """The protocol and model."""
    usage: Usage
    """What it cost."""


class EventUsageReported1Data(Model):
    usage: Usage
    """The cost that no earlier pause has recorded."""


class EventWaitChanged1Data(Model):
    at: Timestamp
    """When."""


class UnknownFeedEnd(Model):
    """A kind of `FeedEnd` that is newer than this package."""

    type: str


class UnknownFeedNotice(Model):
    """A kind of `FeedNotice` that is newer than this package."""

    type: str
    id: NoticeId
    """Its place in the feed."""
    session: SessionId
    """The session."""
    root: SessionId
    """The session at the top of its tree, which is itself unless it is a child."""
    tenant: Tenant | None
    """Its tenant, or null for the default one."""
    time: Timestamp
    """When it happened."""


KnownFileVersion = TypeAliasType(
    "KnownFileVersion",
    Annotated[
        FileVersionAbsent | FileVersionSaved | FileVersionTooLarge, Field(discriminator="type")
    ],
)


class UnknownFileVersion(Model):
    """A kind of `FileVersion` that is newer than this package."""

    type: str


class UnknownMessage(Model):
    """A kind of `Message` that is newer than this package."""

    type: str
    seq: int
    """The event that began it, which is also its identity."""
    time: Timestamp
    """When it began."""


KnownNewAnswer = TypeAliasType(
    "KnownNewAnswer",
    Annotated[
        NewAnswerAllow | NewAnswerAllowSession | NewAnswerDeny | NewAnswerText,
        Field(discriminator="type"),
    ],
)


class UnknownNewAnswer(Model):
    """A kind of `NewAnswer` that is newer than this package."""

    type: str


class UnknownNotice(Model):
    """A kind of `Notice` that is newer than this package."""

    type: str


class UnknownPart(Model):
    """A kind of `Part` that is newer than this package."""

    type: str


KnownPastMessage = TypeAliasType(
    "KnownPastMessage",
    Annotated[
        PastMessageUser | PastMessageAssistant | PastMessageTool | PastMessageSystem,
        Field(discriminator="role"),
    ],
)


class UnknownPastMessage(Model):
    """A kind of `PastMessage` that is newer than this package."""

    role: str


class UnknownReason(Model):
    """A kind of `Reason` that is newer than this package."""

    type: str


class UnknownResolution(Model):
    """A kind of `Resolution` that is newer than this package."""

    status: str


KnownWait = TypeAliasType(
    "KnownWait",
    Annotated[WaitTime | WaitCallback | WaitChild | WaitWorker, Field(discriminator="type")],
)


class UnknownWait(Model):
    """A kind of `Wait` that is newer than this package."""

    type: str


class AgUiMessage(Model):
    """One message of the client's conversation."""

    id: str
    role: str
    content: Any = None
    tool_calls: Annotated[list[AgUiToolCall] | None, Field(alias="toolCalls")] = None


class AgUiResume(Model):
    """The answer to one interrupt."""

    interrupt_id: Annotated[str, Field(alias="interruptId")]
    status: AgUiResumeStatus
    payload: Any = None
    """`{approved, reason?}` for an approval, and `{text}` for a question."""


Answer = TypeAliasType(
    "Answer", Annotated[KnownAnswer | UnknownAnswer, Field(union_mode="left_to_right")]
)
"""A person's answer to a [`Request`]."""


class CallReceipt(Model):
    """Proof that a report on a call is on disk. A repeated request gets the same one."""

    id: str
    """The call's idempotency key."""
    session: SessionId
    """The session that made the call."""


class CallStateCompleted(Model):
    """It gave a result."""

    status: Literal["completed"]
    output: ToolOutput
    """The result."""


class CallVerdict(Model):
    """A guard's verdict on a call."""

    token: str
    """The claim's token."""
    verdict: Permission
    """Rules still apply to a call that is allowed."""
    reason: str | None = None
    """The model reads the reason for a denial, and a person the reason for asking."""


class Caller(Model):
    """The call that a child session works for."""

    session: SessionId
    """The parent."""
    root: SessionId | None = None
    """The session at the top of the tree, unless that is the parent."""
    key: str
    """The idempotency key of the parent's call."""
    depth: int
    """How many ancestors the child has."""
    deadline: Timestamp | None = None
    """When the child is interrupted, if it has not finished."""
    max_descendants: Annotated[int, Field(alias="maxDescendants")]
    """How many descendants the child may have."""


class ClaimedCall(Model):
    """A call that a worker has claimed. The claim is on disk."""

    id: str
    """Its idempotency key, which is the same each time that it is offered."""
    stage: CallStage
    """What the worker is to do."""
    session: SessionId
    """The session that made it."""
    tenant: Tenant | None
    """That session's tenant, if it has one."""
    tool: str
    """The tool."""
    input: dict[str, Any]
    """Its arguments, which match the tool's schema."""
    attributes: dict[str, str]
    """The application's labels on the session."""
    token: str
    """Names this claim. Everything that the worker reports about the call must carry it."""


class ClaimedCalls(Model):
    """The calls that a request has claimed."""

    items: list[ClaimedCall]
    """Empty if nothing was on offer in time."""


class Continuation(Model):
    """The input with which a recovery asks the model to go on."""

    session: SessionId
    """The session that it is for."""
    after: int | None
    """The assistant message that it follows. A newer one supersedes it."""
    text: str | None
    """The user text. Absent if the policy omits it."""


class Definition(Model):
    """
    A session's own system text, and its tools that run in workers.

    A session that has one gets the runtime's own tools and context only if it also names an agent.
    """

    system: str | None = None
    """The system text, in place of the agent's."""
    tools: list[RemoteTool] | None = None
    """The tools that workers run. One replaces any tool of the runtime that has its name."""
    subagents: list[SubagentDefinition] | None = None
    """Tools that each run a child session."""
    queue: str | None = None
    """Where its calls are offered. Default: `default`."""


class Delta(Model):
    """
    A piece of a part that is still streaming.

    Deltas can be lost. `offset` reveals a gap, and the event that ends the part holds all of it.
    """

    type: DeltaKind
    """What is streaming."""
    message: int
    """The position of the `step.started` or `compaction.started` that it belongs to."""
    part: int
    """The part within that message."""
    offset: int
    """How many UTF-8 bytes of the part came before."""
    text: str
    """The new text."""


class EventAgentSwitched1(Model):
    """Another agent takes the next step."""

    seq: int
    type: Literal["session.next.agent.switched.1"]
    time: Timestamp
    data: EventAgentSwitched1Data


class EventBlockAdded1(Model):
    """The response has a block that only its provider understands."""

    seq: int
    type: Literal["session.next.block.added.1"]
    time: Timestamp
    data: EventBlockAdded1Data


class EventChildEnded1(Model):
    """The child has its outcome, and returns what it has not used. The call's result follows."""

    seq: int
    type: Literal["session.next.child.ended.1"]
    time: Timestamp
    data: EventChildEnded1Data


class EventChildInterrupted1(Model):
    """The child's log has the interrupt."""

    seq: int
    type: Literal["session.next.child.interrupted.1"]
    time: Timestamp
    data: EventChildInterrupted1Data


class EventChildStarted1(Model):
    """The child exists, and has its prompt."""

    seq: int
    type: Literal["session.next.child.started.1"]
    time: Timestamp
    data: EventChildStarted1Data


class EventCompactionEnded1(Model):
    """The summary replaces the older history in requests, and a new context epoch begins."""

    seq: int
    type: Literal["session.next.compaction.ended.1"]
    time: Timestamp
    data: EventCompactionEnded1Data


class EventCompactionRequested1(Model):
    """A user has asked for a compaction."""

    seq: int
    type: Literal["session.next.compaction.requested.1"]
    time: Timestamp
    data: dict[str, Any]


class EventConfigured1(Model):
    """The host has changed the session's set-up."""

    seq: int
    type: Literal["session.next.configured.1"]
    time: Timestamp
    data: EventConfigured1Data


class EventContextEstablished1(Model):
    """The baseline of a context epoch, which every request of the epoch begins with."""

    seq: int
    type: Literal["session.next.context.established.1"]
    time: Timestamp
    data: EventContextEstablished1Data


class EventContextUnavailable1(Model):
    """The first baseline must wait for a source."""

    seq: int
    type: Literal["session.next.context.unavailable.1"]
    time: Timestamp
    data: EventContextUnavailable1Data


class EventContextUpdated1(Model):
    """Sources have changed since the model last heard of them."""

    seq: int
    type: Literal["session.next.context.updated.1"]
    time: Timestamp
    data: EventContextUpdated1Data


class EventDetached1(Model):
    """
    The events before this one were copied from elsewhere. Nothing that they asked for, set up
    or permitted holds here.
    """

    seq: int
    type: Literal["session.next.detached.1"]
    time: Timestamp
    data: EventDetached1Data


class EventFilesRestored1(Model):
    """The files are restored."""

    seq: int
    type: Literal["session.next.files.restored.1"]
    time: Timestamp
    data: EventFilesRestored1Data


class EventInterruptRequested1(Model):
    """The work in hand is to stop, and the inbox loses its intent."""

    seq: int
    type: Literal["session.next.interrupt.requested.1"]
    time: Timestamp
    data: dict[str, Any]


class EventModelRestored1(Model):
    """Requests go to the agent's first model again."""

    seq: int
    type: Literal["session.next.model.restored.1"]
    time: Timestamp
    data: dict[str, Any]


class EventModelSwitched1(Model):
    """Another model takes the next step."""

    seq: int
    type: Literal["session.next.model.switched.1"]
    time: Timestamp
    data: EventModelSwitched1Data


class EventOutcomeDelivered1(Model):
    """This child's outcome is in its parent's log."""

    seq: int
    type: Literal["session.next.outcome.delivered.1"]
    time: Timestamp
    data: dict[str, Any]


class EventOutputRejected1(Model):
    """The reply is no answer, or does not match the prompt's schema, and the model is asked again."""

    seq: int
    type: Literal["session.next.output.rejected.1"]
    time: Timestamp
    data: EventOutputRejected1Data


class EventPermissionRequested1(Model):
    """A call waits for approval."""

    seq: int
    type: Literal["session.next.permission.requested.1"]
    time: Timestamp
    data: EventPermissionRequested1Data


class EventPromptCancelled1(Model):
    """A prompt has left the inbox and will never run."""

    seq: int
    type: Literal["session.next.prompt.cancelled.1"]
    time: Timestamp
    data: EventPromptCancelled1Data


class EventPromptExecutionRequested1(Model):
    """A prompt in the inbox is to run after all, or its time has come."""

    seq: int
    type: Literal["session.next.prompt.execution.requested.1"]
    time: Timestamp
    data: EventPromptExecutionRequested1Data


class EventQuestionAsked1(Model):
    """A call, or the application, has a question for a person."""

    seq: int
    type: Literal["session.next.question.asked.1"]
    time: Timestamp
    data: EventQuestionAsked1Data


class EventReasoningEnded1(Model):
    """Reasoning is whole, or was cut off."""

    seq: int
    type: Literal["session.next.reasoning.ended.1"]
    time: Timestamp
    data: EventReasoningEnded1Data


class EventReasoningStarted1(Model):
    """Reasoning begins."""

    seq: int
    type: Literal["session.next.reasoning.started.1"]
    time: Timestamp
    data: EventReasoningStarted1Data


class EventRecoveryContinued1(Model):
    """The planned continuation has moved to the transcript."""

    seq: int
    type: Literal["session.next.recovery.continued.1"]
    time: Timestamp
    data: dict[str, Any]


class EventRecoveryQuarantined1(Model):
    """The planned continuation will never be promoted."""

    seq: int
    type: Literal["session.next.recovery.quarantined.1"]
    time: Timestamp
    data: EventRecoveryQuarantined1Data


class EventRequestExpired1(Model):
    """Nobody has answered an approval or a question in time."""

    seq: int
    type: Literal["session.next.request.expired.1"]
    time: Timestamp
    data: EventRequestExpired1Data


class EventRetryAdmitted1(Model):
    """A request to run the failed turn again is in the inbox, as a prompt without text."""

    seq: int
    type: Literal["session.next.retry.admitted.1"]
    time: Timestamp
    data: EventRetryAdmitted1Data


class EventRevertCleared1(Model):
    """The staged revert is dropped."""

    seq: int
    type: Literal["session.next.revert.cleared.1"]
    time: Timestamp
    data: dict[str, Any]


class EventRevertStaged1(Model):
    """A revert is proposed. No prompt is admitted until it is cleared or committed."""

    seq: int
    type: Literal["session.next.revert.staged.1"]
    time: Timestamp
    data: EventRevertStaged1Data


class EventRunSuspended1(Model):
    """The owner has left in good order, so the next recovery is not counted."""

    seq: int
    type: Literal["session.next.run.suspended.1"]
    time: Timestamp
    data: dict[str, Any]


class EventScheduleFired1(Model):
    """A schedule's time has come, once or several times."""

    seq: int
    type: Literal["session.next.schedule.fired.1"]
    time: Timestamp
    data: EventScheduleFired1Data


class EventScheduleRemoved1(Model):
    """A schedule fires no more."""

    seq: int
    type: Literal["session.next.schedule.removed.1"]
    time: Timestamp
    data: EventScheduleRemoved1Data


class EventShellEnded1(Model):
    """The user has run a command, for the model to see."""

    seq: int
    type: Literal["session.next.shell.ended.1"]
    time: Timestamp
    data: EventShellEnded1Data


class EventStepEnded1(Model):
    """The step and all its tools are done."""

    seq: int
    type: Literal["session.next.step.ended.1"]
    time: Timestamp
    data: EventStepEnded1Data


class EventStepStarted1(Model):
    """A response has given its first output."""

    seq: int
    type: Literal["session.next.step.started.1"]
    time: Timestamp
    data: EventStepStarted1Data


class EventSynthetic1(Model):
    """Text in the user's place that no user wrote."""

    seq: int
    type: Literal["session.next.synthetic.1"]
    time: Timestamp
    data: EventSynthetic1Data


class EventTextEnded1(Model):
    """Text is whole, or was cut off."""

    seq: int
    type: Literal["session.next.text.ended.1"]
    time: Timestamp
    data: EventTextEnded1Data


class EventTextStarted1(Model):
    """Text begins."""

    seq: int
    type: Literal["session.next.text.started.1"]
    time: Timestamp
    data: EventTextStarted1Data


class EventToolCalled1(Model):
    """The call is accepted. It starts once this is on disk, unless it is deferred."""

    seq: int
    type: Literal["session.next.tool.called.1"]
    time: Timestamp
    data: EventToolCalled1Data


class EventToolClaimed1(Model):
    """A worker has claimed an offered call, and learns of it once this is on disk."""

    seq: int
    type: Literal["session.next.tool.claimed.1"]
    time: Timestamp
    data: EventToolClaimed1Data


class EventToolEscalated1(Model):
    """
    A call's tool has returned without acting, because a person must approve this very call first.
    The call is deferred.
    """

    seq: int
    type: Literal["session.next.tool.escalated.1"]
    time: Timestamp
    data: EventToolEscalated1Data


class EventToolGuarded1(Model):
    """A guard has said whether a call may run. The call is deferred until that is acted on."""

    seq: int
    type: Literal["session.next.tool.guarded.1"]
    time: Timestamp
    data: EventToolGuarded1Data


class EventToolInputEnded1(Model):
    """A call's arguments are whole, or were cut off."""

    seq: int
    type: Literal["session.next.tool.input.ended.1"]
    time: Timestamp
    data: EventToolInputEnded1Data


class EventToolInputStarted1(Model):
    """A tool call begins."""

    seq: int
    type: Literal["session.next.tool.input.started.1"]
    time: Timestamp
    data: EventToolInputStarted1Data


class EventToolOffered1(Model):
    """A call waits for a worker to claim it. Any earlier claim is over."""

    seq: int
    type: Literal["session.next.tool.offered.1"]
    time: Timestamp
    data: EventToolOffered1Data


class EventToolProgress1(Model):
    """A running call says what it is doing."""

    seq: int
    type: Literal["session.next.tool.progress.1"]
    time: Timestamp
    data: EventToolProgress1Data


class EventToolRetried1(Model):
    """A repeatable call was cut off, and not by the death of the session's owner. It is deferred, to run again."""

    seq: int
    type: Literal["session.next.tool.retried.1"]
    time: Timestamp
    data: EventToolRetried1Data


class EventToolStarted1(Model):
    """A deferred call starts once this is on disk."""

    seq: int
    type: Literal["session.next.tool.started.1"]
    time: Timestamp
    data: EventToolStarted1Data


class EventToolSuccess1(Model):
    """A call has its result."""

    seq: int
    type: Literal["session.next.tool.success.1"]
    time: Timestamp
    data: EventToolSuccess1Data


class EventUnparked1(Model):
    """A parked session may go on."""

    seq: int
    type: Literal["session.next.unparked.1"]
    time: Timestamp
    data: dict[str, Any]


class EventUsageAdded1(Model):
    """A request that failed before any output, and so has no step, has cost something all the same."""

    seq: int
    type: Literal["session.next.usage.added.1"]
    time: Timestamp
    data: EventUsageAdded1Data


class EventUsageReported1(Model):
    """
    What the open step or compaction has cost so far, in case its owner dies. Do not add it to a
    total: the event that pauses or closes the step or compaction includes it.
    """

    seq: int
    type: Literal["session.next.usage.reported.1"]
    time: Timestamp
    data: EventUsageReported1Data


class EventWaitChanged1(Model):
    """The wait before the next request ends at another time."""

    seq: int
    type: Literal["session.next.wait.changed.1"]
    time: Timestamp
    data: EventWaitChanged1Data


class Failure(Model):
    """Why a step, a tool call or a prompt failed."""

    type: FailureKind
    """The class, for programs."""
    message: str
    """The cause, for people and models."""


class FeedNoticeOther(Model):
    """A type that this version does not know."""

    id: NoticeId
    """Its place in the feed."""
    session: SessionId
    """The session."""
    root: SessionId
    """The session at the top of its tree, which is itself unless it is a child."""
    tenant: Tenant | None
    """Its tenant, or null for the default one."""
    time: Timestamp
    """When it happened."""
    type: Literal["other"]


class FeedNoticePromptEnded(Model):
    """A prompt has its outcome."""

    id: NoticeId
    """Its place in the feed."""
    session: SessionId
    """The session."""
    root: SessionId
    """The session at the top of its tree, which is itself unless it is a child."""
    tenant: Tenant | None
    """Its tenant, or null for the default one."""
    time: Timestamp
    """When it happened."""
    type: Literal["prompt.ended"]
    prompt: PromptId
    """The prompt."""
    status: OutcomeStatus
    """How it ended."""
    error: Annotated[FailureKind | None, Field(union_mode="left_to_right")] = None
    """The class of its error, if it has failed."""


class FeedNoticeRequestClosed(Model):
    """A request needs no answer any more."""

    id: NoticeId
    """Its place in the feed."""
    session: SessionId
    """The session."""
    root: SessionId
    """The session at the top of its tree, which is itself unless it is a child."""
    tenant: Tenant | None
    """Its tenant, or null for the default one."""
    time: Timestamp
    """When it happened."""
    type: Literal["request.closed"]
    request: RequestId
    """The request."""
    status: RequestEnd
    """How it was closed."""


class FeedNoticeRequestOpened(Model):
    """A person is asked for an approval or an answer."""

    id: NoticeId
    """Its place in the feed."""
    session: SessionId
    """The session."""
    root: SessionId
    """The session at the top of its tree, which is itself unless it is a child."""
    tenant: Tenant | None
    """Its tenant, or null for the default one."""
    time: Timestamp
    """When it happened."""
    type: Literal["request.opened"]
    request: RequestId
    """The request."""
    kind: RequestKind
    """What is asked for."""
    tool: str | None = None
    """The tool whose call needs approval."""


FileVersion = TypeAliasType(
    "FileVersion",
    Annotated[KnownFileVersion | UnknownFileVersion, Field(union_mode="left_to_right")],
)
"""A [`FileContent`] as the log names it."""


class Fork(Model):
    """A fork to make."""

    id: SessionId | None = None
    """The fork's id. Default: a new one."""
    at: int | None = None
    """The `seq` of the last message to copy. Default: all of them."""


class Lineage(Model):
    """Where a fork came from."""

    session: SessionId
    """The parent."""
    seq: int
    """The last event that was copied."""


class MessageShell(Model):
    """A command that the user ran."""

    seq: int
    """The event that began it, which is also its identity."""
    time: Timestamp
    """When it began."""
    type: Literal["shell"]
    command: str
    """The command line."""
    output: str
    """What it printed."""


class MessageSummary(Model):
    """What stands for the history that a compaction replaced."""

    seq: int
    """The event that began it, which is also its identity."""
    time: Timestamp
    """When it began."""
    type: Literal["summary"]
    text: str
    """The text."""


class MessageSynthetic(Model):
    """Text that the runtime or the application put in the user's place."""

    seq: int
    """The event that began it, which is also its identity."""
    time: Timestamp
    """When it began."""
    type: Literal["synthetic"]
    text: str
    """The text."""


class MessageSystem(Model):
    """A change of context since the baseline."""

    seq: int
    """The event that began it, which is also its identity."""
    time: Timestamp
    """When it began."""
    type: Literal["system"]
    text: str
    """The text."""


NewAnswer = TypeAliasType(
    "NewAnswer", Annotated[KnownNewAnswer | UnknownNewAnswer, Field(union_mode="left_to_right")]
)
"""An answer. `by` names who gives it, for the log. With a scoped token, its `sub` is recorded instead."""


class NewPrompt(Model):
    """A prompt to admit."""

    id: PromptId | None = None
    """Its idempotency key. With one, the request is safe to repeat."""
    text: str
    """What is asked."""
    delivery: Annotated[Delivery | None, Field(union_mode="left_to_right")] = None
    """When it enters the conversation. Default: `steer`."""
    resume: bool | None = None
    """With false it is only recorded, and runs once the session is resumed. Default: true."""
    at: Timestamp | None = None
    """It does not run before this time. If its id is sent again with another time, the first stands."""
    images: list[NewImage] | None = None
    """Images that go with it."""
    pdfs: list[NewPdf] | None = None
    """PDFs that go with it."""
    output_schema: Annotated[dict[str, Any] | None, Field(alias="outputSchema")] = None
    """A JSON Schema that the answer must match."""


class NewRetry(Model):
    """A retry to ask for."""

    id: PromptId | None = None
    """
    Its idempotency key, which no prompt of the session may have. With one, the request is safe
    to repeat.
    """


class Offer(Model):
    """What a request can choose from."""

    version: str
    """The version of Abide."""
    agents: list[str]
    """The named agents."""
    models: list[str]
    """The named models."""
    default_agent: Annotated[str | None, Field(alias="defaultAgent")]
    """The agent of a session for which none is named."""
    default_model: Annotated[str | None, Field(alias="defaultModel")]
    """The model of a session for which none is named."""
    token: TokenRights | None = None
    """What the request's scoped token allows. Absent for the server's own, which has every right."""


class Outcome(Model):
    """A prompt's end, with the content of its final message."""

    status: OutcomeStatus
    """Which end."""
    message: int | None
    """The final assistant message, if there is one."""
    text: str
    """That message's text. It is a whole answer only if the status is `completed`."""
    value: Any
    """The validated answer of a completed prompt that carried a schema."""
    error: Failure | None
    """Why it failed."""


PastMessage = TypeAliasType(
    "PastMessage",
    Annotated[KnownPastMessage | UnknownPastMessage, Field(union_mode="left_to_right")],
)
"""One message of a conversation that a session is to begin with."""


class Problem(Model):
    """Why a request failed."""

    type: ProblemType
    """The class, for programs."""
    title: str
    """The name of the status."""
    status: int
    """The HTTP status."""
    detail: str
    """The cause and the next step, for people."""


class Profile(Model):
    """Who a session is, and what it runs with."""

    id: SessionId
    """Its id."""
    tenant: Tenant | None = None
    """
    Its tenant. Absent for the default one. It follows from where the log is stored, so no event
    and no export has it.
    """
    pool: str
    """Only runtimes of this pool run it."""
    attributes: dict[str, str] | None = None
    """The application's own labels, such as a customer. They are stored, so they hold no secret."""
    agent: str | None = None
    """The named agent. Absent for the default one."""
    model: str | None = None
    """The named model. Absent for the agent's own."""
    directory: str | None = None
    """Where its tools work."""
    token_budget: Annotated[int | None, Field(alias="tokenBudget")] = None
    """The session is parked once it and its children have spent this many tokens."""
    cost_budget_micros: Annotated[int | None, Field(alias="costBudgetMicros")] = None
    """
    The session is parked once it and its children have spent this many millionths of a US
    dollar, or if its model has no known price.
    """
    parent: Lineage | None = None
    """The session that it was forked from."""
    caller: Caller | None = None
    """The call that it works for, if it is a child session."""
    queue: str | None = None
    """Where its workers find its calls. It has a queue if, and only if, it has a definition."""


class Prompt(Model):
    """What a user asks."""

    text: str
    """The text."""
    images: list[Image] | None = None
    """Images that go with it."""
    pdfs: list[Pdf] | None = None
    """PDFs that go with it."""
    output_schema: Annotated[Any | None, Field(alias="outputSchema")] = None
    """A JSON Schema that the answer must match."""
    at: Timestamp | None = None
    """It does not run before this time."""
    traceparent: str | None = None
    """The W3C `traceparent` that the work for it continues."""


class ReasonCallback(Model):
    """A call waits for a callback."""

    type: Literal["callback"]
    deadline: Timestamp
    """When it fails, if no result has come."""


class ReasonChild(Model):
    """A call waits for a child session."""

    type: Literal["child"]
    session: SessionId
    """The child, or the descendant that `message` is about."""
    message: str | None = None
    """Why that one is not making progress, if it is not."""


class ReasonContextUnavailable(Model):
    """A context source cannot be read, and the first request needs it."""

    type: Literal["context-unavailable"]
    at: Timestamp
    """When it is read again."""
    message: str
    """The source, and what went wrong."""


class ReasonDelayed(Model):
    """A prompt was admitted for later."""

    type: Literal["delayed"]
    at: Timestamp
    """When it runs."""


class ReasonRetry(Model):
    """A request failed and will be sent again."""

    type: Literal["retry"]
    at: Timestamp
    """When."""
    error: Failure
    """What went wrong."""


class ReasonSleep(Model):
    """A call sleeps."""

    type: Literal["sleep"]
    until: Timestamp
    """When it ends."""


class Receipt(Model):
    """Proof that a prompt is on disk. A repeated request gets the same one."""

    id: PromptId
    """The prompt."""
    session: SessionId
    """Its session."""
    delivery: Delivery
    """When it enters the conversation."""
    admitted_seq: Annotated[int, Field(alias="admittedSeq")]
    """The event that holds it."""
    time_created: Annotated[Timestamp, Field(alias="timeCreated")]
    """When it was admitted."""


class ResolutionAnswered(Model):
    """A person answered."""

    status: Literal["answered"]
    answer: Answer
    """The answer."""
    by: str
    """Who gave it."""


class Schedule(Model):
    """A prompt that a session sends itself at recurring times."""

    name: str
    """Its name within the session."""
    cron: str
    """When it fires, such as `0 9 * * MON-FRI`."""
    timezone: str
    """The IANA time zone that `cron` is read in, such as `Europe/Paris`."""
    text: str
    """The text of each prompt."""
    next: Timestamp
    """Its next firing. That is in the past while the last one is unfinished, or no runtime is up."""


class SchedulePage(Model):
    """One page of a list."""

    items: list[Schedule]
    """The entries."""
    next: str | None
    """The `cursor` of the next page, or null at the end."""


class Todo(Model):
    """One entry of a session's to-do list."""

    text: str
    """What is to be done."""
    status: TodoStatus
    """How far it has come."""


class TodoPage(Model):
    """One page of a list."""

    items: list[Todo]
    """The entries."""
    next: str | None
    """The `cursor` of the next page, or null at the end."""


class Verdict(Model):
    """A prompt's end as the log stores it: it names the final message and does not repeat it."""

    status: OutcomeStatus
    """Which end."""
    message: int | None = None
    """The final assistant message, if there is one."""
    error: Failure | None = None
    """Why it failed."""


Wait = TypeAliasType("Wait", Annotated[KnownWait | UnknownWait, Field(union_mode="left_to_right")])
"""What a suspended call waits for. Whatever ends the wait gives the call its result."""


class EventCompactionFailed1Data(Model):
    error: Failure
    """Why."""
    usage: Usage
    """What it cost."""
    again: bool | None = None
    """Whether it will be tried again."""


class EventCompactionStarted1Data(Model):
    keep_from: Annotated[int, Field(alias="keepFrom")]
    """The messages from here on are kept whole."""
    overflow: Failure | None = None
    """The provider's refusal that made it necessary, if one did."""
    origin: str | None = None
    """The protocol and model that are asked for it."""


class EventCreated1Data(Model):
    profile: Profile
    """Who it is."""


class EventDefined1Data(Model):
    definition: Definition
    """All of it."""


class EventImagesDropped1Data(Model):
    error: Failure
    """The refusal."""


class EventModelSkipped1Data(Model):
    error: Failure
    """What went wrong."""
    next: str
    """The protocol and model that is asked next."""
    position: int
    """Its place among the agent's models. The first is 0."""
    until: Timestamp
    """When the first model is tried again."""


class EventPdfsDropped1Data(Model):
    origin: str
    """The protocol and model."""
    messages: list[int]
    """The messages that have those PDFs."""
    error: Failure
    """The refusal."""


class EventPromptAdmitted1Data(Model):
    id: PromptId
    """Its idempotency key."""
    prompt: Prompt
    """What was asked."""
    delivery: Delivery
    """When it enters the conversation."""
    request_execution: Annotated[bool, Field(alias="requestExecution")]
    """Whether it is to run. If this is absent, it is not."""


class EventPrompted1Data(Model):
    id: PromptId
    """The prompt."""
    prompt: Prompt | None = None
    """What was asked, only if no admission holds it."""
    delivery: Annotated[Delivery | None, Field(union_mode="left_to_right")] = None
    """Its delivery, only if no admission holds it."""


class EventReasoningDropped1Data(Model):
    error: Failure
    """The refusal."""


class EventRecoveryPlanned1Data(Model):
    attempt: int
    """How many counted recoveries have made no progress, this one included."""
    phase: Phase
    """The phase in which it found the session."""
    rerun: list[int] | None = None
    """The repeatable calls that were cut off and will run again."""
    continuation: Continuation | None = None
    """How the model is to be asked to go on."""


class EventRequestAnswered1Data(Model):
    id: RequestId
    """The request."""
    answer: Answer
    """The answer."""
    by: str
    """Who gave it."""


class EventRetried1Data(Model):
    attempt: int
    """Which retry this is, from 1."""
    error: Failure
    """What went wrong."""
    at: Timestamp
    """When it is due."""
    until: Timestamp | None = None
    """Until when the outage is waited out, whichever runtime goes on with the session."""


class EventScheduleSet1Data(Model):
    schedule: Schedule
    """The schedule."""


class EventStepFailed1Data(Model):
    error: Failure
    """Why."""
    usage: Usage | None = None
    """What it cost, beyond any pause."""


class EventStepPaused1Data(Model):
    finish: Finish
    """Why the response ended."""
    usage: Usage
    """What it cost."""
    error: Failure | None = None
    """What cut the response off, if its suspended calls are to be awaited all the same."""


class EventTodoUpdated1Data(Model):
    todos: list[Todo]
    """The whole list."""


class EventToolFailed1Data(Model):
    part: int
    """Its place in the step."""
    error: Failure
    """What the model is told."""
    opaque: Any | None = None
    """The provider's own form of a hosted result."""
    by: Annotated[ResolvedBy | None, Field(union_mode="left_to_right")] = None
    """What gave the result, if the tool did not."""


class EventToolSuspended1Data(Model):
    part: int
    """Its place in the step."""
    on: Wait
    """What it waits for."""
    cut_off: Annotated[bool | None, Field(alias="cutOff")] = None
    """Whether its tool was cut off, so that there may be nothing to call back."""


class EventTurnEnded1Data(Model):
    verdict: Verdict
    """The outcome."""


KnownReason = TypeAliasType(
    "KnownReason",
    Annotated[
        ReasonApproval
        | ReasonQuestion
        | ReasonRetry
        | ReasonContextUnavailable
        | ReasonCrashLoop
        | ReasonTokenBudget
        | ReasonUnrunnable
        | ReasonQueued
        | ReasonIsolated
        | ReasonSleep
        | ReasonCallback
        | ReasonChild
        | ReasonDelayed
        | ReasonNoWorker
        | ReasonWorker
        | ReasonCostBudget
        | ReasonUnpricedModel
        | ReasonOther,
        Field(discriminator="type"),
    ],
)


KnownResolution = TypeAliasType(
    "KnownResolution",
    Annotated[
        ResolutionAnswered | ResolutionWithdrawn | ResolutionExpired, Field(discriminator="status")
    ],
)


class AgUiInput(Model):
    """An AG-UI run. Its `tools`, `context`, `state` and `forwardedProps` are ignored."""

    thread_id: Annotated[str, Field(alias="threadId")]
    """The session. It is created if need be."""
    run_id: Annotated[str, Field(alias="runId")]
    """It comes back in the run's first and last events."""
    messages: list[AgUiMessage]
    """The conversation as the client has it. The user's messages at its end are admitted, once each."""
    resume: list[AgUiResume] | None = None
    """Answers to the interrupts of the run before."""


class CallStateFailed(Model):
    """It gave an error, or was never run."""

    status: Literal["failed"]
    error: Failure
    """What the model is told."""


class CallStateSuspended(Model):
    """Its tool has returned, and it waits for its result."""

    status: Literal["suspended"]
    on: Wait
    """What it waits for."""


class ChildRequest(Model):
    """What a child session is to do, and what its parent reserves for it."""

    session: SessionId
    """The child's id."""
    agent: str | None = None
    """Its agent. Absent for the default one."""
    prompt: Prompt
    """What it is asked."""
    deadline: Timestamp | None = None
    """When it is interrupted, if it has not finished."""
    token_budget: Annotated[int | None, Field(alias="tokenBudget")] = None
    """Its share of the parent's token budget, if there is one."""
    cost_budget_micros: Annotated[int | None, Field(alias="costBudgetMicros")] = None
    """Its share of the parent's budget of money, if there is one."""
    max_descendants: Annotated[int, Field(alias="maxDescendants")]
    """Its share of the number of sessions that the tree may have."""


class EventCompactionFailed1(Model):
    """There is no summary, and the history stays as it was."""

    seq: int
    type: Literal["session.next.compaction.failed.1"]
    time: Timestamp
    data: EventCompactionFailed1Data


class EventCompactionStarted1(Model):
    """Older history is being summarized."""

    seq: int
    type: Literal["session.next.compaction.started.1"]
    time: Timestamp
    data: EventCompactionStarted1Data


class EventCreated1(Model):
    """The session exists. It is event 0, and no other."""

    seq: int
    type: Literal["session.next.created.1"]
    time: Timestamp
    data: EventCreated1Data


class EventDefined1(Model):
    """The session has a definition of its own, in place of any earlier one."""

    seq: int
    type: Literal["session.next.defined.1"]
    time: Timestamp
    data: EventDefined1Data


class EventImagesDropped1(Model):
    """The provider refused an image, so notes stand for all the images so far."""

    seq: int
    type: Literal["session.next.images.dropped.1"]
    time: Timestamp
    data: EventImagesDropped1Data


class EventModelSkipped1(Model):
    """A model is unavailable, and requests go to another of the agent's."""

    seq: int
    type: Literal["session.next.model.skipped.1"]
    time: Timestamp
    data: EventModelSkipped1Data


class EventPdfsDropped1(Model):
    """A model refused a request with PDFs that were new to it, so it gets notes in their place."""

    seq: int
    type: Literal["session.next.pdfs.dropped.1"]
    time: Timestamp
    data: EventPdfsDropped1Data


class EventPromptAdmitted1(Model):
    """A prompt is in the inbox."""

    seq: int
    type: Literal["session.next.prompt.admitted.1"]
    time: Timestamp
    data: EventPromptAdmitted1Data


class EventPrompted1(Model):
    """A prompt has moved to the transcript."""

    seq: int
    type: Literal["session.next.prompted.1"]
    time: Timestamp
    data: EventPrompted1Data


class EventReasoningDropped1(Model):
    """The provider refused earlier reasoning, so none of it is sent again."""

    seq: int
    type: Literal["session.next.reasoning.dropped.1"]
    time: Timestamp
    data: EventReasoningDropped1Data


class EventRecoveryPlanned1(Model):
    """A new owner has taken over work that another left."""

    seq: int
    type: Literal["session.next.recovery.planned.1"]
    time: Timestamp
    data: EventRecoveryPlanned1Data


class EventRequestAnswered1(Model):
    """A person has answered an approval or a question."""

    seq: int
    type: Literal["session.next.request.answered.1"]
    time: Timestamp
    data: EventRequestAnswered1Data


class EventRetried1(Model):
    """A request failed and will be sent again."""

    seq: int
    type: Literal["session.next.retried.1"]
    time: Timestamp
    data: EventRetried1Data


class EventScheduleSet1(Model):
    """A schedule is new, or replaces the one of its name."""

    seq: int
    type: Literal["session.next.schedule.set.1"]
    time: Timestamp
    data: EventScheduleSet1Data


class EventStepFailed1(Model):
    """The step has failed, and all its tools are done."""

    seq: int
    type: Literal["session.next.step.failed.1"]
    time: Timestamp
    data: EventStepFailed1Data


class EventStepPaused1(Model):
    """A response is whole but its step stays open: the provider paused, or a call must wait."""

    seq: int
    type: Literal["session.next.step.paused.1"]
    time: Timestamp
    data: EventStepPaused1Data


class EventTodoUpdated1(Model):
    """A tool has replaced the to-do list."""

    seq: int
    type: Literal["session.next.todo.updated.1"]
    time: Timestamp
    data: EventTodoUpdated1Data


class EventToolFailed1(Model):
    """A call has failed, or will never run."""

    seq: int
    type: Literal["session.next.tool.failed.1"]
    time: Timestamp
    data: EventToolFailed1Data


class EventToolSuspended1(Model):
    """A call's tool has returned, and the call waits for a time or a callback."""

    seq: int
    type: Literal["session.next.tool.suspended.1"]
    time: Timestamp
    data: EventToolSuspended1Data


class EventTurnEnded1(Model):
    """Every promoted prompt that had no outcome now has this one."""

    seq: int
    type: Literal["session.next.turn.ended.1"]
    time: Timestamp
    data: EventTurnEnded1Data


class FeedEndError(Model):
    """The stream ends because of this."""

    type: Literal["error"]
    error: Problem


class FileChange(Model):
    """A change of one file: with its contents, or in the log with their versions."""

    path: str
    """Relative to the session's directory, and through no symbolic link."""
    before: FileVersion
    """What the path held."""
    after: FileVersion
    """What the change puts there."""
    new_folders: Annotated[int | None, Field(alias="newFolders")] = None
    """How many of the folders above the file are made for it."""


class FileRestore(Model):
    """How a revert restores one file."""

    change: FileChange
    """The change to undo, from the file's first saved version to the one that it has now."""
    tools: list[str]
    """The tools that have changed it. What is denied to one of them is denied to the restore."""
    saved_in: Annotated[SessionId, Field(alias="savedIn")]
    """The session that has the blob of the first version."""


class Input(Model):
    """An admitted prompt, and how far it has come."""

    id: PromptId
    """Its idempotency key."""
    prompt: Prompt
    """What was asked."""
    delivery: Delivery
    """When it enters the conversation."""
    admitted_seq: Annotated[int, Field(alias="admittedSeq")]
    """The event that holds the prompt."""
    promoted_seq: Annotated[int | None, Field(alias="promotedSeq")]
    """The event that moved it to the transcript."""
    cancelled_seq: Annotated[int | None, Field(alias="cancelledSeq")]
    """The event that cancelled it."""
    wake_pending: Annotated[bool, Field(alias="wakePending")]
    """Whether it is in the inbox with the intent to run. A prompt for later gets that at its time."""
    verdict: Verdict | None
    """How it ended. Once set, this never changes."""
    time_created: Annotated[Timestamp, Field(alias="timeCreated")]
    """When it was admitted."""


class InputPage(Model):
    """One page of a list."""

    items: list[Input]
    """The entries."""
    next: str | None
    """The `cursor` of the next page, or null at the end."""


class MessageUser(Model):
    """A promoted prompt."""

    seq: int
    """The event that began it, which is also its identity."""
    time: Timestamp
    """When it began."""
    type: Literal["user"]
    id: PromptId
    """The prompt's id."""
    prompt: Prompt
    """What was asked."""


class NewSession(Model):
    """
    A session to create. With `system`, `tools`, `subagents` or `queue` it has its own definition, and
    gets the server's tools only if it names an `agent`.
    """

    id: SessionId | None = None
    """Default: a new one."""
    agent: str | None = None
    """One of the server's named agents."""
    model: str | None = None
    """One of the server's named models."""
    attributes: dict[str, Any] | None = None
    """Your own labels, such as a customer. They are stored, so they must hold no secret."""
    system: str | None = None
    """Its own system text."""
    tools: list[RemoteTool] | None = None
    """The tools that workers run for it."""
    subagents: list[SubagentDefinition] | None = None
    """Tools that each run a child session."""
    queue: str | None = None
    """Where its calls are offered. Default: `default`."""
    messages: Annotated[list[PastMessage], Field(validate_default=True)] = []
    """A conversation for it to begin with. That starts no work."""
    budget: Budget | None = None
    """Its budgets, in place of the server's defaults."""


class NoticeError(Model):
    """The stream ends because of this."""

    type: Literal["error"]
    error: Problem


class PromptState(Model):
    """An admitted prompt, and how it ended."""

    id: PromptId
    """Its idempotency key."""
    prompt: Prompt
    """What was asked."""
    delivery: Delivery
    """When it enters the conversation."""
    admitted_seq: Annotated[int, Field(alias="admittedSeq")]
    """The event that holds the prompt."""
    promoted_seq: Annotated[int | None, Field(alias="promotedSeq")]
    """The event that moved it to the transcript."""
    cancelled_seq: Annotated[int | None, Field(alias="cancelledSeq")]
    """The event that cancelled it."""
    wake_pending: Annotated[bool, Field(alias="wakePending")]
    """Whether it is in the inbox with the intent to run. A prompt for later gets that at its time."""
    verdict: Verdict | None
    """How it ended. Once set, this never changes."""
    time_created: Annotated[Timestamp, Field(alias="timeCreated")]
    """When it was admitted."""
    outcome: Outcome | None
    """Null until it has one. Once set, this never changes."""


Reason = TypeAliasType(
    "Reason", Annotated[KnownReason | UnknownReason, Field(union_mode="left_to_right")]
)
"""Why a session is not making progress."""


Resolution = TypeAliasType(
    "Resolution", Annotated[KnownResolution | UnknownResolution, Field(union_mode="left_to_right")]
)
"""How a [`Request`] was closed."""


class Session(Model):
    """A session at a glance."""

    id: SessionId
    """Its id."""
    tenant: Tenant | None = None
    """
    Its tenant. Absent for the default one. It follows from where the log is stored, so no event
    and no export has it.
    """
    pool: str
    """Only runtimes of this pool run it."""
    attributes: dict[str, str] | None = None
    """The application's own labels, such as a customer. They are stored, so they hold no secret."""
    agent: str | None = None
    """The named agent. Absent for the default one."""
    model: str | None = None
    """The named model. Absent for the agent's own."""
    directory: str | None = None
    """Where its tools work."""
    token_budget: Annotated[int | None, Field(alias="tokenBudget")] = None
    """The session is parked once it and its children have spent this many tokens."""
    cost_budget_micros: Annotated[int | None, Field(alias="costBudgetMicros")] = None
    """
    The session is parked once it and its children have spent this many millionths of a US
    dollar, or if its model has no known price.
    """
    parent: Lineage | None = None
    """The session that it was forked from."""
    caller: Caller | None = None
    """The call that it works for, if it is a child session."""
    queue: str | None = None
    """Where its workers find its calls. It has a queue if, and only if, it has a definition."""
    title: str | None
    """The start of its first prompt."""
    status: Status
    """What it is doing."""
    reason: Annotated[Reason | None, Field(union_mode="left_to_right")]
    """Why it is waiting or parked, or why its work is held back."""
    error: Failure | None
    """Why it failed."""
    phase: Phase
    """What the log says is in flight."""
    revert: int | None
    """The message that a staged revert goes back to."""
    head: int
    """Its last event."""
    usage: Usage
    """All that it has spent itself."""
    child_usage: Annotated[Usage | None, Field(alias="childUsage")] = None
    """All that its finished children, and their descendants, have spent."""
    children: list[SessionId] | None = None
    """The children that it waits for."""
    wakes_at: Annotated[Timestamp | None, Field(alias="wakesAt")] = None
    """
    The earliest time for which it or a descendant waits: a sleep, a deadline, a retry, a prompt
    for later or a schedule.
    """
    time_created: Annotated[Timestamp, Field(alias="timeCreated")]
    """When it was created."""
    time_updated: Annotated[Timestamp, Field(alias="timeUpdated")]
    """The time of its last event."""
    writable: bool
    """If false, this server lets requests only read and interrupt it."""


class SessionPage(Model):
    """One page of a list."""

    items: list[Session]
    """The entries."""
    next: str | None
    """The `cursor` of the next page, or null at the end."""


KnownCallState = TypeAliasType(
    "KnownCallState",
    Annotated[
        CallStatePending
        | CallStateDeferred
        | CallStateRunning
        | CallStateCompleted
        | CallStateFailed
        | CallStateSuspended,
        Field(discriminator="status"),
    ],
)


class EventChildRequested1Data(Model):
    part: int
    """The call."""
    child: ChildRequest
    """What the child is to do, and what is reserved for it."""


class EventFileSaved1Data(Model):
    part: int
    """The call."""
    change: FileChange
    """The change."""


class EventFilesRestoring1Data(Model):
    to: int
    """The message whose files they are to be."""
    files: list[FileRestore]
    """In the order in which they are restored."""


class EventParked1Data(Model):
    reason: Reason
    """Why."""


KnownFeedEnd = TypeAliasType("KnownFeedEnd", Annotated[FeedEndError, Field(discriminator="type")])


KnownNotice = TypeAliasType(
    "KnownNotice", Annotated[NoticeCaughtUp | NoticeError, Field(discriminator="type")]
)


class UnknownRequest(Model):
    """A kind of `Request` that is newer than this package."""

    kind: str
    id: RequestId
    """Its identity."""
    session: SessionId
    """The session that asks."""
    tenant: Tenant | None = None
    """That session's tenant. Absent for the default one."""
    seq: int
    """The event that asked."""
    time: Timestamp
    """When it was asked."""
    message: int | None
    """The assistant message whose call asks. Absent if the application asked."""
    part: int | None
    """That call's part."""
    expires_at: Annotated[Timestamp | None, Field(alias="expiresAt")] = None
    """When it expires, if nobody has answered."""
    resolution: Annotated[Resolution | None, Field(union_mode="left_to_right")]
    """How it was closed. Absent while it is pending."""


CallState = TypeAliasType(
    "CallState", Annotated[KnownCallState | UnknownCallState, Field(union_mode="left_to_right")]
)
"""How far a [`Call`] has come."""


class EventChildRequested1(Model):
    """A call is suspended on a child session, which the session now owes a start."""

    seq: int
    type: Literal["session.next.child.requested.1"]
    time: Timestamp
    data: EventChildRequested1Data


class EventFileSaved1(Model):
    """A running call changes a file once this is on disk. A crash can keep it from doing so."""

    seq: int
    type: Literal["session.next.file.saved.1"]
    time: Timestamp
    data: EventFileSaved1Data


class EventFilesRestoring1(Model):
    """Files are restored once this is on disk. No run begins until that is done."""

    seq: int
    type: Literal["session.next.files.restoring.1"]
    time: Timestamp
    data: EventFilesRestoring1Data


class EventParked1(Model):
    """The session does nothing until it is resumed."""

    seq: int
    type: Literal["session.next.parked.1"]
    time: Timestamp
    data: EventParked1Data


FeedEnd = TypeAliasType(
    "FeedEnd", Annotated[KnownFeedEnd | UnknownFeedEnd, Field(union_mode="left_to_right")]
)
"""The last frame of a feed that has failed."""


class FeedNoticeSessionParked(Model):
    """The session does nothing until it is resumed."""

    id: NoticeId
    """Its place in the feed."""
    session: SessionId
    """The session."""
    root: SessionId
    """The session at the top of its tree, which is itself unless it is a child."""
    tenant: Tenant | None
    """Its tenant, or null for the default one."""
    time: Timestamp
    """When it happened."""
    type: Literal["session.parked"]
    reason: Reason
    """Why."""


Notice = TypeAliasType(
    "Notice", Annotated[KnownNotice | UnknownNotice, Field(union_mode="left_to_right")]
)
"""News of the stream itself."""


class PartCall(Model):
    """A tool call, with its result."""

    id: str
    """The provider's id for it. This is data: it may repeat, and it identifies nothing."""
    name: str
    """The tool."""
    arguments: str
    """The arguments as the model wrote them, which may not be valid JSON."""
    hosted: bool | None = None
    """Whether the provider executes it."""
    opaque: Any | None = None
    """What the provider needs back with the call."""
    state: CallState
    """How far it has come."""
    result_opaque: Annotated[Any | None, Field(alias="resultOpaque")] = None
    """What the provider needs back with the result of a hosted call."""
    child: SessionId | None = None
    """The session that it delegated to, if it did."""
    type: Literal["call"]


class RequestApproval(Model):
    """May this call run?"""

    id: RequestId
    """Its identity."""
    session: SessionId
    """The session that asks."""
    tenant: Tenant | None = None
    """That session's tenant. Absent for the default one."""
    seq: int
    """The event that asked."""
    time: Timestamp
    """When it was asked."""
    message: int | None
    """The assistant message whose call asks. Absent if the application asked."""
    part: int | None
    """That call's part."""
    expires_at: Annotated[Timestamp | None, Field(alias="expiresAt")] = None
    """When it expires, if nobody has answered."""
    resolution: Annotated[Resolution | None, Field(union_mode="left_to_right")]
    """How it was closed. Absent while it is pending."""
    kind: Literal["approval"]
    tool: str
    """The tool."""
    input: Any
    """Its arguments."""
    reason: str | None = None
    """Why a guard wants a person to decide, if one does and has said why."""
    once: bool | None = None
    """Whether only this call can be allowed, and not the tool for the session."""


class RequestQuestion(Model):
    """A question to answer in words."""

    id: RequestId
    """Its identity."""
    session: SessionId
    """The session that asks."""
    tenant: Tenant | None = None
    """That session's tenant. Absent for the default one."""
    seq: int
    """The event that asked."""
    time: Timestamp
    """When it was asked."""
    message: int | None
    """The assistant message whose call asks. Absent if the application asked."""
    part: int | None
    """That call's part."""
    expires_at: Annotated[Timestamp | None, Field(alias="expiresAt")] = None
    """When it expires, if nobody has answered."""
    resolution: Annotated[Resolution | None, Field(union_mode="left_to_right")]
    """How it was closed. Absent while it is pending."""
    text: str
    """The question."""
    options: list[str] | None = None
    """Suggested answers. Any other is accepted too."""
    kind: Literal["question"]


KnownFeedNotice = TypeAliasType(
    "KnownFeedNotice",
    Annotated[
        FeedNoticeRequestOpened
        | FeedNoticeRequestClosed
        | FeedNoticePromptEnded
        | FeedNoticeSessionParked
        | FeedNoticeOther,
        Field(discriminator="type"),
    ],
)


KnownPart = TypeAliasType(
    "KnownPart",
    Annotated[PartText | PartReasoning | PartCall | PartOpaque, Field(discriminator="type")],
)


KnownRequest = TypeAliasType(
    "KnownRequest", Annotated[RequestApproval | RequestQuestion, Field(discriminator="kind")]
)


class Call(Model):
    """A tool call."""

    id: str
    """The provider's id for it. This is data: it may repeat, and it identifies nothing."""
    name: str
    """The tool."""
    arguments: str
    """The arguments as the model wrote them, which may not be valid JSON."""
    hosted: bool | None = None
    """Whether the provider executes it."""
    opaque: Any | None = None
    """What the provider needs back with the call."""
    state: CallState
    """How far it has come."""
    result_opaque: Annotated[Any | None, Field(alias="resultOpaque")] = None
    """What the provider needs back with the result of a hosted call."""
    child: SessionId | None = None
    """The session that it delegated to, if it did."""


FeedNotice = TypeAliasType(
    "FeedNotice", Annotated[KnownFeedNotice | UnknownFeedNotice, Field(union_mode="left_to_right")]
)
"""Something that has happened to a session, and that an application may have to act on."""


Part = TypeAliasType("Part", Annotated[KnownPart | UnknownPart, Field(union_mode="left_to_right")])
"""One block of an assistant message."""


Request = TypeAliasType(
    "Request", Annotated[KnownRequest | UnknownRequest, Field(union_mode="left_to_right")]
)
"""An approval or a question."""


class RequestPage(Model):
    """One page of a list."""

    items: list[Request]
    """The entries."""
    next: str | None
    """The `cursor` of the next page, or null at the end."""


class Assistant(Model):
    """What the model produced in one step."""

    origin: str
    """The protocol and model that wrote it. Opaque data goes back only there."""
    parts: list[Part]
    """The content, in the order in which it began."""
    finish: Annotated[Finish | None, Field(union_mode="left_to_right")]
    """Why it ended. Absent while the step is open."""
    usage: Usage
    """What it cost."""
    error: Failure | None
    """Why it failed."""


FeedFrame = TypeAliasType(
    "FeedFrame", Annotated[FeedNotice | FeedEnd, Field(union_mode="left_to_right")]
)
"""The `data` of one server-sent event: a notice, or the error that ends the stream."""


class MessageAssistant(Model):
    """One step: a response, with the results of its tool calls."""

    seq: int
    """The event that began it, which is also its identity."""
    time: Timestamp
    """When it began."""
    origin: str
    """The protocol and model that wrote it. Opaque data goes back only there."""
    parts: list[Part]
    """The content, in the order in which it began."""
    finish: Annotated[Finish | None, Field(union_mode="left_to_right")]
    """Why it ended. Absent while the step is open."""
    usage: Usage
    """What it cost."""
    error: Failure | None
    """Why it failed."""
    type: Literal["assistant"]


KnownMessage = TypeAliasType(
    "KnownMessage",
    Annotated[
        MessageUser
        | MessageAssistant
        | MessageSynthetic
        | MessageSystem
        | MessageShell
        | MessageSummary,
        Field(discriminator="type"),
    ],
)


Message = TypeAliasType(
    "Message", Annotated[KnownMessage | UnknownMessage, Field(union_mode="left_to_right")]
)
"""One entry of a transcript."""


class MessagePage(Model):
    """One page of a list."""

    items: list[Message]
    """The entries."""
    next: str | None
    """The `cursor` of the next page, or null at the end."""


class EventRevertCommitted1Data(Model):
    to: int
    """The last message that is kept."""
    context: list[Message] | None = None
    """The active context from here on, only if a summary had replaced that message."""


class EventRevertCommitted1(Model):
    """The later messages leave the transcript, and a new context epoch begins."""

    seq: int
    type: Literal["session.next.revert.committed.1"]
    time: Timestamp
    data: EventRevertCommitted1Data


KnownEvent = TypeAliasType(
    "KnownEvent",
    Annotated[
        EventCreated1
        | EventAgentSwitched1
        | EventModelSwitched1
        | EventConfigured1
        | EventDefined1
        | EventSynthetic1
        | EventShellEnded1
        | EventTodoUpdated1
        | EventParked1
        | EventUnparked1
        | EventDetached1
        | EventPromptAdmitted1
        | EventRetryAdmitted1
        | EventPromptExecutionRequested1
        | EventPrompted1
        | EventPromptCancelled1
        | EventInterruptRequested1
        | EventOutputRejected1
        | EventTurnEnded1
        | EventScheduleSet1
        | EventScheduleFired1
        | EventScheduleRemoved1
        | EventStepStarted1
        | EventStepPaused1
        | EventStepEnded1
        | EventStepFailed1
        | EventRetried1
        | EventModelSkipped1
        | EventModelRestored1
        | EventUsageAdded1
        | EventWaitChanged1
        | EventUsageReported1
        | EventTextStarted1
        | EventTextEnded1
        | EventReasoningStarted1
        | EventReasoningEnded1
        | EventReasoningDropped1
        | EventImagesDropped1
        | EventPdfsDropped1
        | EventBlockAdded1
        | EventToolInputStarted1
        | EventToolInputEnded1
        | EventToolCalled1
        | EventToolStarted1
        | EventToolRetried1
        | EventToolProgress1
        | EventToolSuspended1
        | EventToolOffered1
        | EventToolClaimed1
        | EventToolGuarded1
        | EventToolEscalated1
        | EventToolSuccess1
        | EventToolFailed1
        | EventChildRequested1
        | EventChildStarted1
        | EventChildInterrupted1
        | EventChildEnded1
        | EventOutcomeDelivered1
        | EventPermissionRequested1
        | EventQuestionAsked1
        | EventRequestAnswered1
        | EventRequestExpired1
        | EventContextEstablished1
        | EventContextUpdated1
        | EventContextUnavailable1
        | EventCompactionRequested1
        | EventCompactionStarted1
        | EventCompactionEnded1
        | EventCompactionFailed1
        | EventRevertStaged1
        | EventRevertCleared1
        | EventRevertCommitted1
        | EventFileSaved1
        | EventFilesRestoring1
        | EventFilesRestored1
        | EventRunSuspended1
        | EventRecoveryPlanned1
        | EventRecoveryContinued1
        | EventRecoveryQuarantined1,
        Field(discriminator="type"),
    ],
)


Event = TypeAliasType(
    "Event", Annotated[KnownEvent | UnknownEvent, Field(union_mode="left_to_right")]
)
"""One fact about a session."""


class EventPage(Model):
    """One page of a list."""

    items: list[Event]
    """The entries."""
    next: str | None
    """The `cursor` of the next page, or null at the end."""


Frame = TypeAliasType("Frame", Annotated[Event | Delta | Notice, Field(union_mode="left_to_right")])
"""The `data` of one server-sent event. Only a durable event has an `id`, which is its `seq`."""
