import { type ChildProcess, spawn } from "node:child_process";

import { StartupError } from "../client/errors.js";

const START_TIMEOUT_MS = 60_000;
const MAX_KEPT_OUTPUT = 8_192;

export interface Command {
  binary: string;
  args: string[];
  env: NodeJS.ProcessEnv;
  cwd: string;
  /** The descriptor of the lock file. */
  stdin: number;
}

/** One run of `abide serve`. */
export class ServerProcess {
  /** Its URL, once it listens. This rejects with a `StartupError` if it ends first. */
  readonly listening: Promise<string>;
  /** Resolves when it has ended, with how it ended and the last that it printed. */
  readonly ended: Promise<string>;
  readonly #child: ChildProcess;
  #isListening = false;
  #stderr = "";

  constructor({ binary, args, env, cwd, stdin }: Command) {
    // In a process group of its own it misses the terminal's Ctrl-C, which is for the program to handle.
    const child = spawn(binary, args, { env, cwd, stdio: [stdin, "pipe", "pipe"], detached: true });
    this.#child = child;
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-MAX_KEPT_OUTPUT);
      if (this.#isListening) process.stderr.write(text);
    });
    this.ended = new Promise((resolve) => {
      child.on("error", (error) => resolve(`cannot run ${binary}: ${error.message}`));
      child.on("close", (code, signal) => {
        resolve(`abide ended with ${signal ?? `exit code ${code}`}\n${this.#stderr}`.trim());
      });
    });
    this.listening = this.#readUrl();
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** Asks it to shut down, and kills it if that takes longer than `limitMs`. */
  async stop(limitMs: number): Promise<void> {
    this.#child.kill("SIGTERM");
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), limitMs);
    await this.ended;
    clearTimeout(timer);
  }

  #readUrl(): Promise<string> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        reject(new StartupError(`abide did not start within ${START_TIMEOUT_MS / 1000} s\n${this.#stderr}`.trim()));
        this.#child.kill("SIGKILL");
      }, START_TIMEOUT_MS);
      let stdout = "";
      // The pipe stays open afterwards, because the server ends once nobody reads it.
      this.#child.stdout?.setEncoding("utf8").on("data", (text: string) => {
        stdout = (stdout + text).slice(-MAX_KEPT_OUTPUT);
        const url = /^listening on (\S+)\n/m.exec(stdout)?.[1];
        if (url === undefined || this.#isListening) return;
        this.#isListening = true;
        clearTimeout(timer);
        if (this.#stderr) process.stderr.write(this.#stderr);
        resolve(url);
      });
      void this.ended.then((how) => {
        clearTimeout(timer);
        reject(new StartupError(how));
      });
    });
  }
}
