"""What a person can do about a failure that ends a run."""

import os

from ralph_git.agents.adapter import Adapter


def advice(adapter: type[Adapter], failure_kind: str) -> str:
    key = next(filter(os.environ.get, adapter.key_variables), "")
    account = f"the account of {key}" if key else "the agent's account"
    match failure_kind:
        case "login" if key:
            return f"{key} is set, and may be what failed. Correct it, or unset it and log in."
        case "login":
            return adapter.login_hint
        case "billing":
            return f"Add credit to {account}, or raise its spending limit."
        case "config":
            return "Correct what that names: --model, a flag after --, or the agent's own set-up."
        case "denied":
            return "Allow the tools in the agent's own settings, or with flags after --."
    return ""
