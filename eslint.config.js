import { readdirSync, readFileSync } from "node:fs";

import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

// The server joins the inspector's files into one module, so they share their top-level names.
const inspector = new URL("crates/server/inspector/", import.meta.url);
const inspectorNames = readdirSync(inspector)
  .filter((name) => name.endsWith(".js"))
  .map((name) => readFileSync(new URL(name, inspector), "utf8"))
  .flatMap((source) => source.match(/(?<=^(const|let|class|(async )?function\*?) )[\w$]+/gm) ?? []);
const inspectorGlobals = [...inspectorNames, "markdownit", "Diff"].map((name) => [name, "readonly"]);

export default [
  { ignores: ["target/", "**/.venv/", "**/generated/", "**/vendor/", "sdk/typescript/dist/", "sdk/typescript/build/"] },
  js.configs.recommended,
  ...typescript.configs.strict.map((config) => ({ ...config, files: ["**/*.ts"] })),
  {
    files: ["eslint.config.js", "benchmarks/**/*.mjs", "crates/server/tests/**/*.mjs", "sdk/typescript/**/*.mjs"],
    languageOptions: { globals: globals.nodeBuiltin },
  },
  {
    files: ["crates/server/inspector/*.js"],
    languageOptions: { sourceType: "script", globals: { ...globals.browser, ...Object.fromEntries(inspectorGlobals) } },
    rules: {
      "no-global-assign": "off",
      "no-redeclare": ["error", { builtinGlobals: false }],
      "no-unused-vars": ["error", { vars: "local" }],
    },
  },
];
