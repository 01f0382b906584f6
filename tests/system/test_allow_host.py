"""--allow-host, in a network namespace whose only servers are the test's own."""

import shlex

import pytest
from harness import BIN, CHANGE, PROMISE, TICK_AND_FINISH, needs, plan
from ordinary_user import beside_a_user, needs_root
from real_agents import DONE, QUICK_AGENTS, hosts_file, isolated, needs_real_agents, offline

pytestmark = [*needs_real_agents, needs("curl", "nsenter", "openssl")]

NAMES = ("listed.test", "other.test", "a.wild.test")
GET = "curl -fsS --max-time 20"


def server(port):
    return f"python -m http.server {port} --bind 127.0.0.1"


def beside_servers(project, *arguments, code=0):
    """Runs ralph beside servers on ports 8001 and 8002, which all of NAMES lead to."""
    start = "".join(
        f"{server(port)} 2>/dev/null >&2 & until {GET} localhost:{port} &>/dev/null; do :; done; "
        for port in (8001, 8002)
    )
    command = shlex.join(map(str, [BIN / "ralph", *arguments, "--sandbox", "bwrap"]))
    return isolated(project, start + command, *hosts_file(project, *NAMES), code=code).text


def test_agent_checks_and_setup_reach_the_allowed_hosts_and_no_others(project):
    allowed = ["listed.test:8001", "-p listed.test:8001", "localhost:8002", "127.0.0.1:8002"]
    refused = ["other.test:8001", "a.wild.test:8001", "-p a.wild.test:8001", "localhost:8001"]
    refused += ["--noproxy '' localhost:8001", "--noproxy '*' listed.test:8001"]
    lines = [f"{GET} {each} >/dev/null || exit 1" for each in allowed]
    lines += [f"{GET} {each} >/dev/null && exit 1" for each in refused]
    tries = project.program("tries", "\n".join([*lines, "true"]))
    hosts = ["listed.test", "*.wild.test", "localhost:8002"]
    flags = ["--worktree", "--setup", tries, "--verify", tries, "-n", 1]
    flags += [word for host in hosts for word in ("--allow-host", host)]
    text = beside_servers(project, "run", *project.agent(f"{tries} && {CHANGE}"), *flags)
    for shown in (text, project.ralph("report").stdout.replace("\\", "")):
        assert shown.count("To allow it: --allow-host other.test:8001") == 1
        assert "a.wild.test:8001, which a wildcard allows but which is at 127.0.0.1" in shown


def test_a_failed_check_is_told_why_it_could_not_connect(project):
    flags = ["--allow-host", "listed.test", "--verify", f"{GET} localhost:8001"]
    text = beside_servers(project, "doctor", "--agent-cmd", "true", *flags, code=2)
    assert "--allow-host localhost:8001" in text


def test_services_and_the_servers_of_checks_work_inside_and_jobs_share_no_ports(project):
    project.commit({"PRD.md": plan("a", "b")})
    own = f"{server(8002)} & for n in $(seq 99); do {GET} localhost:8002 && exit; sleep 0.2; done"
    flags = ["--service", server(8001), "--verify", f"{GET} localhost:8001"]
    flags += ["--verify", f"{own}; false", "--allow-host", "listed.test", "-j", 2]
    beside_servers(
        project,
        "run",
        *project.agent(f"{GET} localhost:8001 && {TICK_AND_FINISH}; {PROMISE}"),
        *flags,
    )
    assert project.json("status")["verified"] and project.has("a.txt") and project.has("b.txt")


def test_the_report_has_a_host_that_only_the_checks_of_a_merge_asked_for(project):
    project.commit({"PRD.md": plan("a", "b")})
    check = f"test -e a.txt && test -e b.txt && {GET} other.test; true"
    agent = project.agent(f'touch "$RALPH_TASK.txt"; {PROMISE}')
    beside_servers(project, "run", *agent, "--verify", check, "--allow-host", "a.test", "-j", 2)
    assert "--allow-host other.test" in project.ralph("report").stdout
    assert not any(round["denials"] for round in project.log())


@pytest.mark.parametrize("agent", QUICK_AGENTS)
def test_a_real_agent_reaches_its_model_over_tls_through_the_proxy(project, agent):
    tries = f"{GET} https://other.test; {GET} --noproxy '*' https://model.test:8123; echo $? > code"
    script = [[{"shell": tries}, DONE]]
    text, _ = offline(project, agent, script, "--allow-host", "listed.test", "-n", 1, tls=True)
    assert project.read("code") == "7\n" and "--allow-host other.test" in text


def test_an_agent_reaches_a_model_on_this_machine(project):
    text, _ = offline(project, "claude", [[DONE]], "--allow-host", "listed.test", "-n", 1)
    assert "allowed hosts: listed.test, 127.0.0.1:8123, api.anthropic.com" in text


@needs_root
def test_it_confines_an_ordinary_user(project):
    agent = project.agent(f"{GET} localhost:8001 && ! {GET} other.test && {PROMISE}")
    flags = ["--sandbox", "auto", "-n", "1", "--allow-host", "localhost:80"]  # a low port
    command = shlex.join(["ralph", "run", *agent, *flags, "--service", server(8001)])
    assert "--allow-host other.test" in beside_a_user(project, f"as_user {command}").stdout


def test_it_is_refused_without_bubblewrap_and_with_a_url(project):
    run = ["run", *project.agent(PROMISE), "--allow-host"]
    project.refused(*run, "a.test", says="--allow-host needs the bubblewrap sandbox")
    for bad in ("https://a.test/x", "*", "a b", "a.test,b.test", "8101"):
        project.refused(*run, bad, says=[f'cannot be "{bad}"', "one host, such as pypi.org"])
    project.refused(*run, "a.test", "--allow-host", "a b", says='cannot be "a b"')
    project.refused(*run, "a.test:70000", says="a port from 1 to 65535")
    project.program("bwrap", "echo no namespaces >&2; exit 1")
    project.refused(
        *run, "a.test", "--sandbox", "auto", says=["needs the bubblewrap", "no namespaces"]
    )
