import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";

// Browser globals named like common local variables, which hide typos from `no-undef`.
const AMBIGUOUS_GLOBALS = "close event length name open parent self status stop top".split(" ");

// File names and labels are untrusted, so the page must insert them only as text nodes.
const HTML_PARSING_PROPERTIES = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default defineConfig([
  js.configs.recommended,
  {
    files: ["src/earmark/review/web/static/*.js"],
    languageOptions: { ecmaVersion: 2024, globals: globals.browser },
    rules: {
      "array-callback-return": "error",
      eqeqeq: "error",
      "no-promise-executor-return": "error",
      "no-restricted-globals": ["error", ...AMBIGUOUS_GLOBALS],
      "no-restricted-properties": [
        "error",
        ...HTML_PARSING_PROPERTIES.map((property) => ({ property })),
      ],
      "no-return-assign": ["error", "always"],
      "no-sequences": ["error", { allowInParentheses: false }],
      "no-shadow": "error",
      "no-template-curly-in-string": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
]);
