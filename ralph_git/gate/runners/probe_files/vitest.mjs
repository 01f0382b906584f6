// A vitest reporter, which preload.cjs adds to the command line.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { realpathSync } from "node:fs";
import record from "./record.cjs";

const STATUS = { pass: "passed", fail: "failed" };

export default class Recorder {
  async onInit(vitest) {
    this.vitest = vitest;
    this.session = record.startSession();
    if (vitest.config.reporters.length === 1) await restoreReporters(vitest);
  }

  // Version 3 calls both of these, earlier ones the first, and later ones the second.
  onFinished() {
    this.onTestRunEnd();
  }

  onTestRunEnd() {
    if (!this.session) return;
    for (const file of this.vitest.state.getFiles()) this.add(file, [], file);
    this.session.end();
    this.session = undefined;
  }

  add(file, titles, task) {
    const [error] = task.result?.errors ?? [];
    if (!task.tasks) {
      const status = STATUS[task.result?.state] ?? "skipped";
      this.session.add(file.filepath, titles, status, error?.message, file.projectName);
    } else if (error) {
      this.session.add(file.filepath, titles, "unloaded", error.message, file.projectName);
    } else {
      for (const child of task.tasks) this.add(file, [...titles, child.name], child);
    }
  }
}

// A reporter on the command line replaces those of the config, and the default one.
async function restoreReporters(vitest) {
  const resolve = createRequire(realpathSync(process.argv[1])).resolve;
  const load = (name) => import(pathToFileURL(resolve(name, { paths: [vitest.config.root] })));
  const builtIn = (await load("vitest/node")).ReportersMap ?? (await load("vitest/reporters")).ReportersMap;
  const configured = [(vitest.vite ?? vitest.server).config.test?.reporters ?? []].flat();
  for (let reporter of configured.length ? configured : ["default"]) {
    if (typeof reporter === "string" || Array.isArray(reporter)) {
      const [name, options] = [reporter].flat();
      const Reporter = builtIn[name] ?? (await load(name === "html" ? "@vitest/ui/reporter" : name)).default;
      reporter = new Reporter(options ?? {});
    }
    vitest.reporters.push(reporter);
    await reporter.onInit?.(vitest);
  }
}
