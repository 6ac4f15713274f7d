// What a program's sessions can do, in the form that the server stores.

import { type Schema, toJsonSchema } from "./client/schema.js";
import type { Definition, Schemas } from "./client/types.js";
import type { Tool } from "./tool.js";

/** A tool that runs a child session, and returns its answer. */
export interface Subagent extends Omit<Schemas["SubagentDefinition"], "tools" | "inputSchema" | "outputSchema"> {
  /** Its tools, which the runtime must have too. */
  tools?: readonly Tool[];
  /** The schema of its arguments. Default: one text, `prompt`. */
  input?: Schema;
  /** The schema that its answer must match. */
  output?: Schema;
}

export interface DefinitionOptions {
  /** The system text. */
  system?: string | undefined;
  /** The tools that sessions get, and that this process runs. */
  tools?: readonly Tool[] | undefined;
  subagents?: readonly Subagent[] | undefined;
  /** Where calls are offered and claimed. Programs whose tools share a name need different queues. */
  queue?: string | undefined;
}

export function toDefinition({ system, tools = [], subagents = [], queue }: DefinitionOptions): Definition {
  const names = tools.map(({ name }) => name);
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated !== undefined) throw new TypeError(`two tools are named ${repeated}`);
  return { system, queue, tools: tools.map(({ definition }) => definition), subagents: subagents.map(toSubagent) };
}

function toSubagent({ tools = [], input, output, ...settings }: Subagent): Schemas["SubagentDefinition"] {
  return {
    ...settings,
    tools: tools.map(({ name }) => name),
    inputSchema: input && toJsonSchema(input),
    outputSchema: output && toJsonSchema(output),
  };
}
