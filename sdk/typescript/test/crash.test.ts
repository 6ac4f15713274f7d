// These also run against the installed tarballs, so they must not need ABIDE_BINARY.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

import { type Fixture, call, echo, test } from "./support/fixture.js";

const PROGRAM = fileURLToPath(new URL("programs/refund.js", import.meta.url));

function launch(fixture: Fixture, settings: object) {
  const child = spawn(process.execPath, [PROGRAM, JSON.stringify(settings)], {
    cwd: fixture.folder,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const kill = async () => child.kill("SIGKILL") && (await exited);
  fixture.onEnd(kill);
  const firstLine = once(createInterface(child.stdout), "line").then(([line]) => String(line));
  return { firstLine, exited, kill };
}

function effects(fixture: Fixture): string[] {
  return readFileSync(join(fixture.folder, "effects.txt"), "utf8").trim().split("\n");
}

function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
    // In a container, nothing may collect an orphan that has ended.
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch (error) {
    assert.match(String((error as NodeJS.ErrnoException).code), /^(ESRCH|ENOENT)$/);
    return false;
  }
}

test("after kill -9 in a tool, the next run tells the model and does not repeat the tool", async (fixture) => {
  let askedAt = Infinity;
  const { options } = await fixture.model([
    call("refund"),
    (request) => {
      askedAt = performance.now();
      return echo(request);
    },
  ]);
  const first = launch(fixture, { options, hangs: true });
  await first.firstLine;
  await first.kill();

  const startedAt = performance.now();
  const second = launch(fixture, { options });
  assert.match(await second.firstLine, /unknown/);
  assert.deepEqual(await second.exited, [0, null]);
  assert.equal(effects(fixture).length, 1);
  const elapsed = Math.round(askedAt - startedAt);
  fixture.context.diagnostic(`the next model request came ${elapsed} ms after the program was started again`);
  assert(elapsed < 2_000, `it took ${elapsed} ms`);
});

test("after kill -9, a repeatable tool runs again with the same key", async (fixture) => {
  const { options } = await fixture.model([call("refund"), echo]);
  const first = launch(fixture, { options, repeatable: true, hangs: true });
  await first.firstLine;
  await first.kill();

  assert.equal(await launch(fixture, { options, repeatable: true }).firstLine, "Refunded");
  const [key] = effects(fixture);
  assert.deepEqual(effects(fixture), [key, key]);
});

test("the private server ends after SIGKILL of its parent", async (fixture) => {
  const { options } = await fixture.model([call("refund")]);
  const program = launch(fixture, { options, hangs: true });
  const server = Number(await program.firstLine);
  assert(isRunning(server));
  await program.kill();
  await fixture.until(() => !isRunning(server));
});
