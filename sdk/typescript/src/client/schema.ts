import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";

/** A Standard Schema that can also give its JSON Schema, as those of zod 4.2 and later do. */
export type Schema<Value = unknown> = StandardSchemaV1<unknown, Value> & StandardJSONSchemaV1<unknown, Value>;

/** The JSON Schema of what `schema` accepts, which is what the model must write. */
export function toJsonSchema(schema: Schema): Record<string, unknown> {
  const converter = schema["~standard"]?.jsonSchema;
  if (!converter) {
    throw new TypeError("the schema must implement Standard JSON Schema, as those of zod 4.2 and later do");
  }
  const json = { ...converter.input({ target: "draft-2020-12" }) };
  // It tells the model nothing, and some providers refuse it.
  delete json.$schema;
  return json;
}

export async function validate<Value>(
  schema: Schema<Value>,
  value: unknown,
  toError: (issues: string) => Error,
): Promise<Value> {
  const result = await schema["~standard"].validate(value);
  if (result.issues) throw toError(result.issues.map(describe).join("; "));
  return result.value;
}

function describe({ path = [], message }: StandardSchemaV1.Issue): string {
  const keys = path.map((segment) => String(typeof segment === "object" ? segment.key : segment));
  return keys.length > 0 ? `${keys.join(".")}: ${message}` : message;
}
