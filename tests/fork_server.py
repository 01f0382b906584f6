"""Runs `ralph` in a fork of a process that has already imported it.

Imports take most of a short command's time. Each line of input is a JSON request, and the answer
is the command's exit status. The command still has a process, directory and environment of its own.
"""

import gc
import importlib
import json
import os
import pkgutil
import signal
import sys

import pygit2
from person import install
from pygit2.enums import ConfigLevel

import ralph_git.cli
from ralph_git import templates
from ralph_git.git import secrets

LAZY_IMPORTS = (
    "tree_sitter",
    "markdown_it",
    "pathspec",
    "re2",
    "yaml",
    "ralph_git.agents.guard",
    "ralph_git.parallel.coordinator",
)


def preload():
    commands = pkgutil.iter_modules(ralph_git.cli.__path__, "ralph_git.cli.")
    for name in (*LAZY_IMPORTS, *(module.name for module in commands)):
        importlib.import_module(name)
    for name in templates.environment().list_templates(["j2"]):
        templates.environment().get_template(name)
    secrets.rules()
    gc.freeze()  # or each fork's first collection would copy all these pages


def run(arguments, cwd, env, streams, timeout, person):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    pygit2.settings.search_path[ConfigLevel.GLOBAL] = env["HOME"]  # libgit2 read it on import
    pygit2.settings.search_path[ConfigLevel.XDG] = f"{env['HOME']}/.config/git"
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_APPEND | os.O_RDWR), number)
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(number, mode, encoding="utf-8") for number, mode in enumerate("rww")
    )
    if person:
        install(**person)
    signal.alarm(timeout)
    status = 0
    try:
        ralph_git.cli.main(arguments)
    except SystemExit as exit:
        status = exit.code or 0
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # tearing down the modules takes as long as many a command


preload()
for line in sys.stdin:
    if not (child := os.fork()):
        run(**json.loads(line))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
