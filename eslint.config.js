import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  { ignores: ["target/", ".venv/", "**/generated/"] },
  js.configs.recommended,
  ...typescript.configs.strict.map((config) => ({ ...config, files: ["**/*.ts"] })),
  {
    // The server joins these files into one module, so they share their top-level names.
    files: ["crates/server/inspector/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] },
  },
];
