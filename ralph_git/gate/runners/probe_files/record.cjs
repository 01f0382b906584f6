// Writes one run of a test runner as the records that ../probes.py describes.
"use strict";
const fs = require("fs");
const path = require("path");

const directory = process.env.RALPH_RESULTS;

// Lets the tests, and the programs that they start, see the user's own variables.
function restoreEnvironment() {
  for (const [name, added] of Object.entries(JSON.parse(process.env.RALPH_ADDED || "{}"))) {
    const value = process.env[name] || "";
    const rest = value.replace(added + path.delimiter, "").replace(added, "").trim();
    if (rest) process.env[name] = rest;
    else delete process.env[name];
  }
  delete process.env.RALPH_ADDED;
}

function startSession() {
  const report = path.join(directory, `${process.pid}-${Date.now()}.jsonl`);
  const write = (record) => {
    try {
      fs.appendFileSync(report, JSON.stringify(record) + "\n");
    } catch {} // a sandbox may hide the directory, which must not fail the tests
  };
  restoreEnvironment();
  write({ event: "start" });
  return {
    // Several projects may run one file, and end in any order.
    add(file, titles, status, message, project) {
      const name = titles.filter(Boolean).join(" > ") + (project ? `[${project}]` : "");
      write({ file: file || "", name, status, message: String(message || "").slice(0, 1000) });
    },
    end: () => write({ event: "end" }),
  };
}

module.exports = { startSession };
