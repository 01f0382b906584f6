"""The part of GitHub's API that ralph uses, on a unix socket, for the real `gh`."""

import json
import re
import shutil
import socketserver
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "token-for-the-mock"
PAGE = 2  # items, so that most lists have several pages


def post(body, by="owner", **more):
    association = {"owner": "OWNER", "reader": "MEMBER"}.get(by, "NONE")
    return {"body": body, "user": {"login": by}, "author_association": association, **more}


class FakeGitHub:
    def __init__(self, project):
        self.project, self.pulls, self.requests = project, [], []
        self.documents = {  # by path
            "": {"default_branch": "main"},
            "/collaborators/writer/permission": {"permission": "write"},
            "/collaborators/reader/permission": {"permission": "read"},
            "/collaborators/stranger/permission": {"permission": "read"},
        }
        self.failures = []  # (pattern, status, message, headers), each for one request

    def add_issue(self, body, title="Add export", by="owner", comments=(), **more):
        self.documents["/issues/12"] = post(body, by, number=12, title=title, **more)
        self.documents["/issues/12/comments"] = list(comments)

    def fail(self, pattern, status, message, after=0, **headers):
        """Fails one request that matches, after letting that many pass."""
        self.failures += [(pattern, None)] * after + [(pattern, status, message, headers)]

    def hub(self, *arguments):
        return self.project.git("-C", self.project.base / "hub", *arguments)

    def tip(self, branch):
        return self.hub("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    @property
    def pull(self):
        [pull] = self.pulls
        return pull

    def answer(self, method, url, body):
        path, query = url.path.removeprefix("/repos/o/r"), dict(parse_qsl(url.query))
        self.requests.append(request := f"{method} {path}")
        if failure := next((f for f in self.failures if re.search(f[0], request)), None):
            self.failures.remove(failure)
            if failure[1]:
                return failure[1], {"message": failure[2]}, failure[3]
        if method != "GET":
            return (*self._write(path, body), {})
        if (found := self._read(path)) is None:
            return 404, {"message": "Not Found"}, {}
        start = (int(query.get("page", 1)) - 1) * PAGE
        if not isinstance(found, list):
            return 200, found, {}
        following = urlencode(query | {"page": start // PAGE + 2})
        link = {"Link": f'<http://api.github.localhost/repositories/1?{following}>; rel="next"'}
        return 200, found[start : start + PAGE], link if found[start + PAGE :] else {}

    def _read(self, path):
        if path == "/pulls":
            for pull in self.pulls:
                pull["head"]["sha"] = self.tip(pull["head"]["ref"]) or "0" * 40
            return self.pulls
        if branch := re.fullmatch("/branches/(.*)", path):
            return {"commit": {"sha": sha}} if (sha := self.tip(branch[1])) else None
        is_list = re.search(r"/(comments|reviews)$", path)
        return self.documents.get(path, [] if is_list else None)

    def _write(self, path, body):
        if len(body.get("body", "")) > 65536:
            return 422, {"message": "Validation Failed", "errors": [{"message": "Too long"}]}
        if path == "/graphql":
            self.pulls[int(body["variables"]["id"])]["draft"] = "ToDraft" in body["query"]
            return 200, {"data": {}}
        if path == "/pulls" and not self.tip(body["base"]):
            return 422, {"message": "Validation Failed", "errors": [{"field": "base"}]}
        if path == "/pulls":
            number = 40 + len(self.pulls)
            fields = {"number": number, "node_id": str(len(self.pulls)), "state": "open"}
            refs = {side: {"ref": body[side].rpartition(":")[2]} for side in ("head", "base")}
            url = {"html_url": f"http://github.localhost/o/r/pull/{number}", "from": body["head"]}
            self.pulls.append(body | fields | refs | url)
            return 201, self.pulls[-1]
        pull = self.pulls[int(path.rpartition("/")[2]) - 40]
        pull |= {key: body[key] for key in ("title", "body")}  # REST cannot change `draft`
        return 200, pull


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if self.headers.get("Authorization") != f"token {TOKEN}":
            status, value, headers = 401, {"message": "Bad credentials"}, {}
        else:
            status, value, headers = self.server.github.answer(
                self.command, urlsplit(self.path), body
            )
        is_text = isinstance(value, str)
        data = (value if is_text else json.dumps(value)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        for name, text in {"Content-Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(text))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


def with_gh(project):
    (project.bin / "gh").symlink_to(shutil.which("gh"))
    project.env |= {"GH_TELEMETRY": "false", "GH_NO_UPDATE_NOTIFIER": "1"}


@contextmanager
def serving(project):
    """Gives the project an origin, whose git is a bare repository and whose API is the mock."""
    url = "http://github.localhost/o/r.git"
    project.sh(f"git clone -q --bare . ../hub; git remote add origin {url}")
    project.git("config", "--global", f"url.{project.base}/hub.insteadOf", url)
    project.git("fetch", "-q", "origin")
    with_gh(project)
    project.env |= {"GH_HOST": "github.localhost", "GH_TOKEN": TOKEN}
    with tempfile.TemporaryDirectory() as short:
        socket = str(Path(short, "socket"))
        project.write({project.home / ".config/gh/config.yml": f"http_unix_socket: {socket}\n"})
        with socketserver.UnixStreamServer(socket, _Handler) as server:
            server.github = FakeGitHub(project)
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield server.github
            finally:
                server.shutdown()
