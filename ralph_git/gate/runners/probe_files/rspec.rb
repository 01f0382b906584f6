# Records what RSpec runs, as ../probes.py describes. Adding a formatter would replace the user's.
require "json"

module RalphProbe
  REPORT = File.join(ENV.fetch("RALPH_RESULTS", "/nonexistent"), "#{Process.pid}-rspec.jsonl")
  STATUS = { passed: "passed", failed: "failed", pending: "skipped" }.freeze

  def self.write(record)
    File.write(REPORT, "#{JSON.generate(record)}\n", mode: "a")
  rescue SystemCallError, JSON::GeneratorError
    nil # a sandbox may hide the directory, which must not fail the tests
  end

  def self.add(file, name, status, error)
    message = error ? error.message[0, 1000].scrub : ""
    write(file: file ? File.expand_path(file) : "", name: name.scrub, status: status, message: message)
  end

  # Lets the tests, and the programs that they start, see the user's own variables.
  def self.restore_environment
    JSON.parse(ENV.delete("RALPH_ADDED") || "{}").each do |name, added|
      rest = ENV.fetch(name, "").sub(added + File::PATH_SEPARATOR, "").sub(added, "").strip
      ENV[name] = rest.empty? ? nil : rest
    end
  end

  def example_finished(example)
    # An example with no description is named after its line or its last expectation.
    name = example.metadata[:description_args].empty? ? "#{example.example_group.metadata[:full_description]} (unnamed)" : example.full_description
    status = STATUS.fetch(example.execution_result.status)
    RalphProbe.add(example.metadata[:rerun_file_path], name, status, example.exception)
    super
  end

  def notify_non_example_exception(exception, description)
    file = description[/while loading (\S+?)\.?$/, 1]
    RalphProbe.add(file, file ? "" : description, "unloaded", exception)
    super
  end

  def finish
    RalphProbe.write(event: "end")
    super
  end
end

RalphProbe.restore_environment
RalphProbe.write(event: "start")
RSpec::Core::Reporter.prepend(RalphProbe)
