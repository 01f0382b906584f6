// Every Node process of a check loads this. It records jest, mocha, vitest and node:test.
"use strict";
const EventEmitter = require("events");
const Module = require("module");
const path = require("path");
const { startSession } = require("./record.cjs");

function hookJest() {
  const load = Module._load;
  Module._load = function (request, ...rest) {
    const exported = load.call(this, request, ...rest);
    if (request !== "@jest/core") return exported;
    return { __esModule: true, ...exported, runCLI: recordingJest(exported.runCLI) };
  };
}

const recordingJest = (runCLI) => async (...options) => {
  const session = startSession();
  const outcome = await runCLI(...options);
  for (const file of outcome.results.testResults) {
    const error = file.testExecError;
    const project = file.displayName && (file.displayName.name || file.displayName);
    if (error) session.add(file.testFilePath, [], "unloaded", error.message, project);
    for (const test of file.testResults) {
      const status = ["passed", "failed"].includes(test.status) ? test.status : "skipped";
      const titles = [...test.ancestorTitles, test.title];
      session.add(file.testFilePath, titles, status, test.failureMessages[0], project);
    }
  }
  session.end();
  return outcome;
};

// Mocha and node:test report through events. Adding a reporter would replace the user's.
function onEvents(handlers) {
  const emit = EventEmitter.prototype.emit;
  EventEmitter.prototype.emit = function (event, ...values) {
    if (handlers.has(event)) handlers.get(event)(this, ...values);
    return emit.call(this, event, ...values);
  };
}

function hookMocha() {
  let session, runner, loading;
  const start = () => (session = session || startSession());
  const record = (status) => (emitter, test, error) => {
    if (emitter !== runner) return;
    const isTest = test.type === "test";
    const file = test.file || (test.parent && test.parent.file);
    session.add(file, test.titlePath(), isTest ? status : "unloaded", error && error.message);
  };
  const isRunner = (emitter) => /Runner$/.test(emitter.constructor.name) && emitter.suite;
  const handlers = {
    "pre-require": (_suite, _global, file) => file && !runner && start() && (loading = file),
    "post-require": () => (loading = undefined),
    start: (emitter) => !runner && isRunner(emitter) && start() && (runner = emitter),
    pass: record("passed"),
    fail: record("failed"),
    pending: record("skipped"),
    end: (emitter) => emitter === runner && session.end(),
  };
  onEvents(new Map(Object.entries(handlers)));
  process.on("exit", (status) => {
    if (!loading || !status) return;
    session.add(loading, [], "unloaded");
    session.end();
  });
}

function hookNodeTest() {
  let session;
  const titlesByFile = new Map();
  const started = (_stream, test) => {
    if (!session) process.on("exit", (session = startSession()).end);
    const outer = (titlesByFile.get(test.file) || []).slice(0, test.nesting);
    titlesByFile.set(test.file, [...outer, test.name]);
  };
  const record = (status) => (_stream, test) => {
    if (!session) return;
    const error = test.details.error;
    const file = (test.file || "").replace(/^file:\/\//, "");
    const titles = [...(titlesByFile.get(test.file) || []).slice(0, test.nesting), test.name];
    // A file that crashes or has no tests is reported as a test, and so is each suite.
    const isFile = !test.nesting && path.resolve(test.name) === file;
    if (error && error.failureType === "subtestsFailed") return;
    if (isFile || test.details.type === "suite") {
      if (error) session.add(file, isFile ? [] : titles, "unloaded", error.message);
    } else {
      session.add(file, titles, test.skip || test.todo ? "skipped" : status, error && error.message);
    }
  };
  const handlers = { "test:start": started, "test:pass": record("passed"), "test:fail": record("failed") };
  onEvents(new Map(Object.entries(handlers)));
}

function hookVitest() {
  const subcommand = /^(bench|list|init)$/;
  if (process.argv.slice(2).some((word) => subcommand.test(word))) return;
  const end = process.argv.includes("--") ? process.argv.indexOf("--") : process.argv.length;
  process.argv.splice(end, 0, `--reporter=${path.join(__dirname, "vitest.mjs")}`);
}

const program = path.basename(process.argv[1] || "");
if (process.env.RALPH_ADDED && !process.env.NODE_TEST_CONTEXT) {
  if (process.execArgv.includes("--test") || /^borp(\.js)?$/.test(program)) hookNodeTest();
  else if (/^_?mocha(\.c?js)?$/.test(program)) hookMocha();
  else if (/^vitest(\.mjs)?$/.test(program)) hookVitest();
  else if (/(^|[._-])(test|spec)s?\.[cm]?[jt]s$/.test(program)) hookNodeTest(), hookJest();
  else hookJest();
}
