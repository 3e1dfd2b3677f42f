// CommonJS, since only `require` finds packages through NODE_PATH, outside the checkout.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["**/*.js", "**/*.cjs"], languageOptions: { globals: globals.node } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.serviceworker } },
];
