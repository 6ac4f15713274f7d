import type { Outcome, Problem } from "./types.js";

/** The base class of this package's errors. */
export class AbideError extends Error {
  override name = "AbideError";
}

/** The server answered with an error. */
export class ApiError extends AbideError {
  override name = "ApiError";
  /** A stable code, such as `not-found` or `prompt-conflict`. */
  readonly type: Problem["type"];
  readonly status: number;

  constructor(
    readonly problem: Problem,
    readonly retryAfterMs = 0,
  ) {
    super(problem.detail);
    this.type = problem.type;
    this.status = problem.status;
  }
}

/** The feed cannot go on from this cursor without a gap. List what you need, and follow it again with none. */
export class CursorExpiredError extends ApiError {
  override name = "CursorExpiredError";
}

/** No answer came from the server. The request may still have taken effect. */
export class UnreachableError extends AbideError {
  override name = "UnreachableError";
}

/** The private server could not start, or kept dying. The message has what it printed. */
export class StartupError extends AbideError {
  override name = "StartupError";
}

/** The runtime was closed. Its sessions go on when it is next opened. */
export class ClosedError extends AbideError {
  override name = "ClosedError";
}

/** An answer does not fit the `output` schema, for example because a refinement refused it. */
export class OutputError extends AbideError {
  override name = "OutputError";
}

/** A prompt failed, or was interrupted or cancelled. */
export class PromptError extends AbideError {
  override name = "PromptError";

  constructor(readonly outcome: Outcome) {
    super(outcome.error?.message ?? `the prompt was ${outcome.status}`);
  }
}

export function errorOf(problem: Problem, retryAfterMs = 0): ApiError {
  const ErrorClass = problem.type === "cursor-expired" ? CursorExpiredError : ApiError;
  return new ErrorClass(problem, retryAfterMs);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message || error.name : String(error);
}
