"""No run is done on a generated file, a package or a server that only the person has."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from harness import CHANGE, PROMISE, SANDBOXES, needs, needs_bubblewrap, wait_for

GENERATOR = "open('src/table.py', 'w').write('RATE = ' + open('data/tax.csv').read())\n"
TAX = {"data/tax.csv": "1\n", "check.py": "from src.table import RATE\nassert RATE == 1\n"}
TABLE = {".gitignore": "table.py\n", "src/table.py": "RATE = 1\n"}
RULE = "src/table.py: data/tax.csv\n\tprintf 'RATE = ' | cat - $< > $@\n"
SCRIPTS = '{\n"scripts": {\n"table": "python tools/table_of.py > src/table.py"\n}\n}\n'
NEW_TAX = "echo 2 > data/tax.csv"


def run(project, agent, *flags, **options):
    return project.ralph("run", "--agent-cmd", f"{agent}; {PROMISE}", "-n", 2, *flags, **options)


@pytest.mark.parametrize(
    ("files", "agent"),
    [
        ({"tools/make.py": GENERATOR}, NEW_TAX),
        ({"tools/make.py": GENERATOR}, "echo 'raise SystemExit(1)' > tools/make.py"),
        ({"Makefile": RULE}, NEW_TAX),
        ({"package.json": SCRIPTS, "tools/table_of.py": "print(open('data/tax.csv'))"}, NEW_TAX),
        ({"src/table.py": "# Generated from tax.csv\nRATE = 1\n"}, NEW_TAX),
        ({"src/table.py": "# DO NOT EDIT\nRATE = 1\n", "api.proto": ""}, "echo a > api.proto"),
        ({"src/table.py": "# Generated\nRATE = 1\n", "gen.sh": ""}, "echo a > gen.sh"),
        ({"table.yaml": "1"}, "echo 2 > table.yaml"),
    ],
)
def test_an_ignored_file_whose_source_has_changed_is_doubted(project, files, agent):
    project.commit(TAX | TABLE | files)
    text = run(project, agent, "--verify", "python check.py", "--setup", "true", code=6).stdout
    assert "src/table.py seems to be made from this" in text


@needs_bubblewrap
def test_a_generated_file_in_an_overlay_is_doubted_and_stays_there(project):
    files = {".gitignore": "src\n", "src/large": "x" * 6_000_000, "table.csv": ""}
    project.commit(TAX | TABLE | files)
    flags = ["--verify", "python3 check.py", "--sandbox", "bwrap"]
    text = run(project, "echo $RALPH_ROUND > table.csv", *flags, code=6).stdout
    assert text.count("pass  python3 check.py") == 3 and "seems to be made from this" in text


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize(
    ("agent", "check"),
    [
        (CHANGE, "python3 check.py"),
        ("echo 'all:' >> Makefile", "python3 check.py"),
        ("echo 01 > data/tax.csv", "test -s data/tax.csv"),
        ("echo 1.0 > data/tax.csv", "python3 tools/make.py && python3 check.py"),
    ],
)
def test_a_generated_file_that_is_current_or_not_used_raises_no_doubt(
    project, agent, check, sandbox
):
    project.commit(TAX | TABLE | {"tools/make.py": GENERATOR, "Makefile": RULE})
    run(project, agent, "--verify", check, "--sandbox", sandbox)


def test_local_settings_are_not_taken_for_generated(project):
    config = "import local_config\nopen('config.yaml'), open('.env')\n1 > 0  # local_config.py\n"
    ignored = {"local_config.py": "", "config.yaml": "", ".env": ""}
    examples = {"config.py": config, "config.yaml.example": "", ".env.example": ""}
    project.commit(ignored | examples | {".gitignore": "\n".join(ignored)})
    run(project, f"echo 'a = 1' | tee -a {' '.join(examples)}", "--verify", "python config.py")


def test_what_a_check_has_built_from_an_old_file_does_not_hide_its_use(project):
    project.commit(TAX | TABLE | {"tools/make.py": GENERATOR})
    check = "test -e build/app || { mkdir -p build; cp src/table.py build/app; }"
    assert "seems to be made from this" in run(project, NEW_TAX, "--verify", check, code=6).stdout


@pytest.mark.parametrize(("later", "code"), [("true", 0), ("echo 3 > data/tax.csv", 6)])
def test_a_file_that_the_set_up_made_is_current_until_its_source_changes_again(
    project, later, code
):
    project.commit(TAX | TABLE | {"tools/make.py": GENERATOR, "requirements.txt": ""})
    rounds = [f"{NEW_TAX}; echo '# a' > requirements.txt", f"{later}; {PROMISE}"]
    flags = ["--setup", "python tools/make.py", "--verify", "python src/table.py", "-n", 2]
    text = project.run(rounds, *flags, code=code).stdout
    assert ("seems to be made from this" in text) == bool(code)


@pytest.mark.parametrize(("use", "code"), [("open", 6), ("str", 0)])
def test_a_new_need_of_an_ignored_file_is_doubted(project, use, code):
    project.commit({".gitignore": "data\n", "data/own.csv": "", "app.py": ""})
    agent = f"""echo '{use}("data/own.csv")' > app.py"""
    text = run(project, agent, "--verify", "python app.py", code=code).stdout
    assert ("seems to need data/own.csv now" in text) == bool(code)


@pytest.mark.parametrize(("default", "code"), [("", 6), ("PAGE_SIZE = 5", 0)])
def test_a_new_need_of_a_value_in_ignored_settings_is_doubted(project, default, code):
    settings = "import contextlib\nwith contextlib.suppress(ImportError):\n  from local import *\n"
    project.commit({".gitignore": "local.py\n", "local.py": "PAGE_SIZE = 9\n", "app.py": settings})
    agent = f"printf '{default}\\nprint(PAGE_SIZE)\\n' >> app.py"
    text = run(project, agent, "--verify", "python app.py", code=code).stdout
    assert ("seems to need local.py now" in text) == bool(code)


def test_a_new_need_of_an_ignored_folder_is_doubted(project):
    project.commit({".gitignore": "logs\n", "logs/old.log": "", "app.py": "catalogs = 1\n"})
    agent = """echo 'open("logs/app.log", "a")' >> app.py"""
    assert "need logs now" in run(project, agent, "--verify", "python app.py", code=6).stdout


def test_an_ignored_file_that_was_always_needed_may_be_named(project):
    project.commit({".gitignore": ".env\n", ".env": "A=1\n", "app.py": ""})
    run(project, """echo 'HIDDEN = ".env"' > app.py""", "--verify", ". ./.env && python app.py")


def test_a_like_name_or_another_generator_makes_no_file_outdated(project):
    ignored = {"app.db": "", "api_pb2.py": ""}
    project.commit(ignored | {".gitignore": "\n".join(ignored), "app.css": "", "gen_report.py": ""})
    run(project, "echo a | tee app.css gen_report.py", "--verify", "cat app.db api_pb2.py")


@pytest.mark.parametrize(
    ("status", "manifest", "locked", "doubt"),
    [
        (1, {"dependencies": {"a": "2"}}, "2", "the checks ran on the old packages, since `npm"),
        (0, {"dependencies": {"a": "2"}}, "1", "package-lock.json lacks a@2"),
        (0, {"dependencies": {"a": "2"}}, "2", ""),
        (1, {"dependencies": {"a": "1"}, "version": "2"}, "1", ""),
    ],
)
def test_new_dependencies_have_to_be_installed_and_locked(project, status, manifest, locked, doubt):
    def lock(version):
        return json.dumps({"packages": {"": {"dependencies": {"a": version}}}})

    files = {"package.json": '{"dependencies": {"a": "1"}}', "package-lock.json": lock("1")}
    project.commit(files | {".gitignore": "node_modules\n", "node_modules/a": ""})
    project.program("npm", f"exit {status}")
    agent = (
        f"echo '{json.dumps(manifest)}' > package.json; printf '{lock(locked)}' > package-lock.json"
    )
    assert doubt in run(project, agent, "--verify", "true", code=6 if doubt else 0).stdout


@needs("gcc")
@pytest.mark.parametrize(("changed", "code"), [("other.py", 0), ("native/resample.c", 6)])
def test_an_extension_module_is_lent_until_its_source_changes(project, changed, code):
    check = "import ctypes\nassert ctypes.CDLL('./_fast.so').rate()\n"
    source = "int rate() { return 1; }\n"
    project.commit({".gitignore": "*.so\n", "native/resample.c": source, "check.py": check})
    project.sh("gcc -g -shared -o _fast.so native/resample.c")
    text = run(project, f"echo 0 > {changed}", "--verify", "python check.py", code=code).stdout
    assert ("_fast.so seems to be made from this" in text) == bool(code)


@pytest.mark.parametrize(("use", "code"), [("import yaml", 6), ("import dataclasses, tomli", 0)])
def test_an_import_of_a_package_that_the_run_dropped_is_doubted(project, use, code):
    project.commit({"requirements.txt": "PyYAML==6\ndataclasses\ntomli\n", "use.py": use})
    text = run(project, "echo tomli > requirements.txt", "--verify", "true", code=code).stdout
    assert ("this imports pyyaml, which no manifest lists" in text) == bool(code)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


@contextmanager
def serving(directory, port):
    command = [sys.executable, "-u", "-m", "http.server", "-b", "127.0.0.1", str(port)]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        try:
            yield
        finally:
            server.kill()


def fetch(port, part="read()"):
    return f"python3 -c 'import urllib.request as r; r.urlopen(\"http://127.0.0.1:{port}\").{part}'"


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("part", ["read()", "status"])
def test_a_check_that_connects_to_the_persons_server_is_refused(project, port, sandbox, part):
    flags = ["--agent-cmd", CHANGE, "--sandbox", sandbox, "--verify", fetch(port, part)]
    with serving(project.dir, port):
        project.refused("run", *flags, says=["connects to your own", f"port {port}", "--service"])
    with serving(project.home, port):
        project.ralph("run", *flags)


@pytest.mark.parametrize("use", ["stays connected", "visits", "polls"])
def test_the_persons_own_use_of_their_server_is_no_reason_to_refuse(project, port, use):
    check = f"touch {project.seen}/began; sleep 1.5"
    with serving(project.dir, port):
        process = project.start("run", "--agent-cmd", CHANGE, "--verify", check)
        wait_for(lambda: (project.seen / "began").exists())
        with socket.create_connection(("127.0.0.1", port)) as connection:
            if use != "stays connected":
                connection.close()
            while use == "polls" and process.poll() is None:
                socket.create_connection(("127.0.0.1", port)).close()
                time.sleep(0.2)
            assert process.wait() == 0, process.stdout.read()


def test_a_server_that_the_person_starts_later_is_doubted(project, port):
    process = project.start_held([f"{project.hold}; {CHANGE}", PROMISE], "--verify", fetch(port))
    with serving(project.dir, port):
        project.release()
        assert process.wait() == 6
    assert "connected to the checkout's own" in process.stdout.read()


def test_a_check_that_resets_a_connection_to_its_own_server_is_not_refused(project, port):
    check = (
        f"import socket, time\nORIGIN = 'http://localhost:{port}'\n"
        "own = socket.create_server(('127.0.0.1', 0))\n"
        "client = socket.create_connection(own.getsockname())\n"
        "own.accept()[0].sendall(b'unread'); time.sleep(0.05); client.close()\n"
    )
    project.commit({"check.py": check})
    with serving(project.dir, port):
        project.ralph("run", "--agent-cmd", CHANGE, "--verify", "python check.py")


def test_no_merge_is_applied_on_a_check_of_the_persons_server(project, port):
    run(project, CHANGE, "--worktree", "--verify", f"{fetch(port)} || true")
    project.commit({"other.txt": ""})
    with serving(project.dir, port):
        project.refused("apply", says=["connects to your own", f"port {port}"])
    project.ralph("apply")
