#!/bin/sh
# The client calls this at each prompt and each stop, so it starts Python only if ralph is meant.

input=$(cat)
[ -z "${RALPH_ROUND:-}" ] || exit 0 # a session that ralph itself has started

is_command() {
  for name in loop run status stop; do
    case $input in
      *'"prompt":"'[/\$]"ralph:$name"* | *'"prompt": "'[/\$]"ralph:$name"*) return 0 ;;
    esac
  done
  return 1
}

has_loop() {
  for session in "$HOME"/.local/state/ralph-git/sessions/*; do
    case $input in *"\"${session##*/}\""*) [ -d "$session" ] && return 0 ;; esac
  done
  return 1
}

# At a session's end, the client shows only what a failed hook has written to standard error.
at_end() {
  case $input in *'"SessionEnd"'*) ;; *) return 0 ;; esac
  [ -n "$1" ] || exit 0
  printf '%s\n' "$1" >&2
  exit 1
}

fail() {
  at_end "$1"
  if is_command; then
    printf '{"decision": "block", "reason": "%s"}\n' "$1"
  else
    printf '{"systemMessage": "%s"}\n' "$1"
  fi
  exit 0
}

is_command || has_loop || exit 0

command -v ralph >/dev/null ||
  fail "The ralph command is not on PATH. In a clone of ralph-git, run: uv tool install . (or: pipx install .)"
answer=$(printf '%s' "$input" | ralph hook --client-pid "$PPID") ||
  fail "ralph's hook failed, so nothing was checked and the work is not done. See ralph status. If ralph is older than this plugin, update it."
at_end "$answer"
printf '%s\n' "$answer"
