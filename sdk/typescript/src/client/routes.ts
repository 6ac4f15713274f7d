// The types of each route's parameters and response.

import type { paths } from "./generated/api.js";

export type Method = "get" | "put" | "post" | "delete";

/** The paths that take the method `M`. */
export type Path<M extends Method> = {
  [P in keyof paths]: paths[P][M] extends { responses: unknown } ? P : never;
}[keyof paths];

type Json<T> = T extends { content: { "application/json": infer Body } } ? Body : undefined;

export type Inputs<M extends Method, P extends keyof paths> = paths[P][M] extends {
  parameters: infer Parameters;
  requestBody?: infer Body;
}
  ? Omit<Parameters, "header" | "cookie"> & { body?: Json<Body> }
  : never;

export type Result<M extends Method, P extends keyof paths> = paths[P][M] extends { responses: infer Responses }
  ? Json<Responses[keyof Responses & (200 | 202 | 204)]>
  : never;

/** The type of a list's items, or `never` if the route is not a list. */
export type Item<P extends keyof paths> = Result<"get", P> extends { items: (infer T)[] } ? T : never;

/** A list's query, without the parameters that page through it. */
export type Filter<P extends keyof paths> =
  Inputs<"get", P> extends { query?: infer Query } ? Omit<NonNullable<Query>, "cursor"> : never;

/** The type of the frames that a route streams, without the error that ends a stream, which is thrown. */
export type Streamed<P extends keyof paths> = paths[P]["get"] extends {
  responses: { 200: { content: { "text/event-stream": infer Frame } } };
}
  ? Exclude<Frame, { type: "error" }>
  : never;
