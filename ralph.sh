#!/usr/bin/env bash
# ralph.sh [RUN OPTIONS] is `ralph run`; ralph.sh COMMAND ... is that command.
set -euo pipefail

self=${BASH_SOURCE[0]}
while [[ -L $self ]]; do # macOS before 12.3 has no `readlink -f`
  target=$(readlink "$self")
  if [[ $target == /* ]]; then self=$target; else self=$(dirname "$self")/$target; fi
done
here=$(CDPATH='' cd "$(dirname "$self")" && pwd -P)

"$here/scripts/setup" requirements.lock
exec "$here/.venv/bin/python" -P -m ralph_git "$@" # -P: the user's project must not shadow ours
