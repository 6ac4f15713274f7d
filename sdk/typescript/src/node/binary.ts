import { createRequire } from "node:module";

import { StartupError } from "../client/errors.js";

/** The `abide` program: `ABIDE_BINARY`, or else the one in this platform's package. */
export function findBinary(): string {
  if (process.env.ABIDE_BINARY) return process.env.ABIDE_BINARY;
  const name = `abide-sdk-${process.platform}-${process.arch}`;
  try {
    return createRequire(import.meta.url).resolve(`${name}/bin/abide`);
  } catch (cause) {
    throw new StartupError(`the package ${name} is missing: install it, or set ABIDE_BINARY to the abide program`, {
      cause,
    });
  }
}
