#!/bin/sh
# MARK
name=HOOK_NAME
kept=$0.KEPT_SUFFIX

# Each project, and then the earlier hook, gets the same lines. A GUI's PATH may lack even `cat`.
input=
if [ "$name" = pre-push ] || [ "$name" = post-rewrite ]; then
  while IFS= read -r line; do
    input="$input$line
"
  done
fi

# The binary is built from the checkout, and cargo lists its sources in a file beside it.
is_current() {
  [ -x "$1" ] && [ -f "${1%.exe}.d" ] || return 1
  built=$1
  read -r list <"${1%.exe}.d"
  set -f
  # shellcheck disable=SC2086
  set -- ${list#*: }
  set +f
  [ $# -gt 0 ] || return 1
  for file in "$@"; do
    # shellcheck disable=SC3013 # dash, busybox and bash all have -nt.
    [ -e "$file" ] && ! [ "$file" -nt "$built" ] || return 1
  done
  for file in Cargo.toml Cargo.lock xtask/Cargo.toml xtask/Cargo.lock; do
    # shellcheck disable=SC3013
    ! [ "$folder/$file" -nt "$built" ] || return 1
  done
}

# shellcheck disable=SC2317 # The lines below call it.
project() {
  folder=$1 binary=$2 cargo=$3
  shift 3
  set -- hook run --project "$folder" "$name" -- "$@"
  stale=
  [ -z "$cargo" ] || is_current "$binary" || stale=yes
  if [ -n "$stale" ] && [ -f "$folder/.config/gates.toml" ]; then
    # Git for Windows' sh does not always turn /c/ into C:/ for a program, so it is asked for that spelling.
    set -- -C "$(pwd -W 2>/dev/null || pwd)" "$@"
    # By `pwd`, since the colon of C:/ would split PATH.
    printf %s "$input" | (cd "$folder" && PATH="$(cd "${cargo%/*}" && pwd):$PATH" "$cargo" xtask "$@")
  elif [ -x "$binary" ]; then
    [ -z "$stale" ] || echo "xtask: this branch cannot build xtask, so an earlier build runs" >&2
    printf %s "$input" | "$binary" "$@"
  elif command -v xtask >/dev/null; then
    echo "xtask: $binary is gone, so the xtask on PATH runs; \`xtask hook install\` makes that last" >&2
    printf %s "$input" | xtask "$@"
  else
    echo "xtask: the $name hook cannot run, because $binary is gone." >&2
    echo "Install xtask and run \`xtask hook install\`, or remove $0" >&2
    false
  fi || exit
}

# pre-commit ran this one before its own hooks.
if [ -x "$0.FIRST_SUFFIX" ]; then
  printf %s "$input" | "$0.FIRST_SUFFIX" "$@" || exit
fi

# PROJECTS

[ -x "$kept" ] || exit 0
# A script may act by its own name, as husky's do, so a shell script is run under the hook's.
# One that is a link may look for its own files through that link.
first=
[ -L "$kept" ] || IFS= read -r first <"$kept"
# shellcheck disable=SC2016
case $first in
  '#!/bin/sh' | '#!/usr/bin/env sh') printf %s "$input" | /bin/sh -c '. "$0.KEPT_SUFFIX"' "$0" "$@" ;;
  '#!/bin/bash' | '#!/usr/bin/env bash') printf %s "$input" | ${first#??} -c '. "$0.KEPT_SUFFIX"' "$0" "$@" ;;
  *) printf %s "$input" | "$kept" "$@" ;;
esac
