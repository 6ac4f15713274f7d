// Checks the types of every example in the documentation, and runs the first of each page.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { call, echo, test } from "./support/fixture.js";

const BUILD = fileURLToPath(new URL(".", import.meta.url));
const TSC = fileURLToPath(import.meta.resolve("typescript/bin/tsc"));
const PAGES = { manual: "../../../docs/typescript.md", readme: "../README.md" };

/** The names that the examples take from an earlier one, or from the reader's own program. */
const ASSUMED = `
declare const runtime: import("abide-sdk").Runtime;
declare const refund: import("abide-sdk").Tool;
declare const bank: { refund(cents: number): Promise<string> };
declare const token: string, folder: string, signal: AbortSignal;
declare function loadCursor(): Promise<string | undefined>;
declare function saveCursor(cursor: string): Promise<void>;
declare function tellSomeone(session: string, request: string): Promise<void>;
`;
const CONFIG = {
  extends: "../../tsconfig.json",
  compilerOptions: { declaration: false, moduleDetection: "force", rootDir: ".", noEmit: true },
  include: ["*.ts"],
};

function examplesOf(page: string): string[] {
  const text = readFileSync(join(BUILD, page), "utf8");
  // The empty lines make an error give the line of the page.
  return Array.from(
    text.matchAll(/^```ts(\n.*?)^```/gms),
    (block) => text.slice(0, block.index).replace(/[^\n]/g, "") + block[1],
  );
}

async function node(args: string[], cwd: string): Promise<string> {
  const running = promisify(execFile)(process.execPath, args, { cwd });
  // The compiler prints its errors on standard output.
  const { stdout } = await running.catch((error) => assert.fail(`${error.message}${error.stdout}`));
  return stdout;
}

test("the examples in the documentation compile, and the first of each page runs", async (fixture) => {
  // Only a file inside the package can import it by its name.
  const folder = mkdtempSync(join(BUILD, "examples-"));
  fixture.onEnd(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify(CONFIG));
  writeFileSync(join(folder, "assumed.d.ts"), ASSUMED);
  for (const [name, page] of Object.entries(PAGES)) {
    examplesOf(page).forEach((source, index) => writeFileSync(join(folder, `${name}-${index}.ts`), source));
  }
  await node([TSC], folder);

  const { options } = await fixture.model([call("refund", { order: 7 }), echo]);
  for (const name of Object.keys(PAGES)) {
    // The pages say that it runs as it is written, with no compiler.
    const program = join(folder, `${name}.mjs`);
    const source = readFileSync(join(folder, `${name}-0.ts`), "utf8");
    writeFileSync(program, source.replace(/model: "[^"]+"/, `...${JSON.stringify(options)}`));
    assert.equal(await node([program], mkdtempSync(join(fixture.folder, name))), "Refunded order 7\n");
  }
});
