import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: ["target/", "**/.venv/", "**/generated/", "sdk/typescript/dist/", "sdk/typescript/build/"] },
  js.configs.recommended,
  ...typescript.configs.strict.map((config) => ({ ...config, files: ["**/*.ts"] })),
  {
    files: ["benchmarks/**/*.mjs", "crates/server/tests/**/*.mjs", "sdk/typescript/**/*.mjs"],
    languageOptions: { globals: globals.nodeBuiltin },
  },
  {
    // The server joins these files into one module, so they share their top-level names.
    files: ["crates/server/inspector/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] },
  },
];
