// Usage: node play.js CHROMIUM REPORT SCENARIO [ARGUMENT...]
// Opens a report, plays a scenario on it, and fails on any error or request that the page makes.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { Report } from "./report.js";
import * as scenarios from "./scenarios.js";

const [executablePath, file, scenario, ...rest] = process.argv.slice(2);
const url = pathToFileURL(file).href;
const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic"],
});
try {
  const page = await browser.newPage({
    viewport: { width: 1280, height: 800 },
    colorScheme: "light",
  });
  page.setDefaultTimeout(60_000);
  const faults = [];
  page.on("console", (message) => faults.push(`console: ${message.text()}`));
  page.on("pageerror", (error) => faults.push(`error: ${error.stack}`));
  page.on(
    "request",
    (request) => request.url() !== url && faults.push(`request: ${request.url()}`),
  );
  page.on("dialog", (dialog) => {
    faults.push(`dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  await page.goto(url);
  assert.deepEqual(faults, []);
  await scenarios[scenario](new Report(page), ...rest);
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
