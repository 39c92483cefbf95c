// Lint rules for the reports' scripts and their browser tests.

import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target", "dist", "testdata"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["crates/html/web/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      // Names and source lines are untrusted, so nothing may parse a string as markup.
      "no-restricted-properties": [
        "error",
        { property: "innerHTML" },
        { property: "outerHTML" },
        { property: "insertAdjacentHTML" },
      ],
    },
  },
  {
    files: ["crates/cli/tests/**/*.js"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
