// Run from the root of the repository, by `make lint-sdk`.
// typescript-eslint needs the API of TypeScript 6, so that has the name "typescript" in package.json. tsc is version 7.
import eslint from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["**/dist", "**/gen"] },
  eslint.configs.recommended,
  typescript.configs.strict,
  // tsc finds undefined names, and knows the browser's.
  { rules: { "no-undef": "off", "max-len": ["error", 140] } },
);
