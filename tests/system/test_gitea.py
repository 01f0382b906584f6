"""From an issue to a merged pull request, with the real `gh` against a real Gitea."""

import shutil

import pytest
from fake_github import with_gh
from harness import PROMISE, needs, needs_bubblewrap
from real_agents import isolated

pytestmark = [pytest.mark.slow, needs("gh", "gitea"), needs_bubblewrap]

CONFIG = """
[server]
HTTP_ADDR = 127.0.0.1
ROOT_URL = http://127.0.0.1:3000/
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[api]
MAX_RESPONSE_ITEMS = 2
"""
SCRIPT = r"""
set -eu
gitea() { bwrap --dev-bind / / --unshare-user --uid 1000 "$GITEA" -w ~ -c ~/app.ini "$@"; }
user() {
  gitea admin user create --username "$1" --email "$1@example.com" --random-password \
    --must-change-password=false --access-token | sed -n 's/.*successfully created... //p'
}
api() { gh api "$GITHUB_API_URL/$1" -H 'Content-Type: application/json' "${@:2}"; }
until_it_works() { for _ in $(seq 200); do "$@" &>/dev/null && return; sleep 0.2; done; "$@"; }
gitea migrate >/dev/null
export GITHUB_API_URL=http://127.0.0.1:3000/api/v1 GH_HOST=127.0.0.1:3000
export GH_ENTERPRISE_TOKEN=$(user o)
stranger=$(user stranger)
gitea web &>/dev/null &
until_it_works api user/repos -f name=r -f default_branch=main
git remote add origin "http://o:$GH_ENTERPRISE_TOKEN@127.0.0.1:3000/o/r.git"
git push -q origin main
until_it_works api repos/o/r/branches/main
api repos/o/r/issues -f title='Add a file' -f body='Call it new.txt' --silent
api repos/o/r/issues -f title='Another' --silent
GH_ENTERPRISE_TOKEN=$stranger api repos/o/r/issues/1/comments -f body=evil --silent

ralph run --issue 1 --pr --worktree --verify 'test -f new.txt' -n 1 || test $? = 1
api repos/o/r/pulls/3 > ../draft.json
for n in 1 2 3; do
  echo '{"event": "COMMENT", "body": "Review '$n'",
    "comments": [{"path": "new.txt", "new_position": 1, "body": "Line '$n'"}]}' |
    api repos/o/r/pulls/3/reviews --input - --silent
done
api "repos/o/r/statuses/$(jq -r .head.sha ../draft.json)" -f state=failure -f context=lint --silent
ralph feedback --from-pr
ralph feedback --from-pr
ralph run --resume -n 2
api 'repos/o/r/pulls?state=all' > ../pulls.json
until_it_works api repos/o/r/pulls/3/merge -f Do=merge
is_closed() { api repos/o/r/issues/1 --jq .state | grep closed; }
until_it_works is_closed
api repos/o/r/issues/2 --jq '"the other issue is " + .state'
"""


def test_an_issue_becomes_a_pull_request_whose_review_comes_back(project):
    with_gh(project)
    project.write({project.home / "app.ini": CONFIG})
    summary = "echo '<summary>fixes #2</summary>'"
    agent = project.agent(f"echo 1 > new.txt; {summary}", f"echo 2 >> new.txt; {PROMISE}")[1]
    env = {"RALPH_AGENT_CMD": agent, "GITEA": shutil.which("gitea")}
    text = isolated(project, SCRIPT, env=env).text
    assert "Call it new.txt" in project.prompt(1) and "evil" not in project.prompt(1)
    for words in ("Review 1", "Review 3", "on new.txt: Line 3", '"lint" failed'):
        assert project.prompt(2).count(words) == 1
    assert (
        "nothing new" in text and "the other issue is open" in text and "warning: its" not in text
    )
    fields = '.title, .draft, (.body | test("Closes #1"))'
    assert project.sh(f"jq -c '[{fields}]' ../draft.json") == '["WIP: Add a file",true,false]\n'
    assert project.sh(f"jq -c 'map({fields})' ../pulls.json") == '["Add a file",false,true]\n'
