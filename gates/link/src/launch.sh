# shellcheck shell=sh disable=SC2154
# Starts xtask on another host, and asks for the program first if the host lacks it. launch.rs sets
# $system, $digest and $size and the arguments, and hands this to sh on standard input.
folder=${GATES_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/gates}/tools/xtask-$digest
program=$folder/xtask

if [ "$(uname -sm)" != "$system" ]; then
  program=
elif [ ! -e "$program" ]; then
  (
    umask 077
    mkdir -p "$folder" && : >>"$folder.lock" && part=$(mktemp "$folder/part.XXXXXX") || exit 1
    trap 'rm -f "$part"' EXIT
    echo "xtask-link send program"
    head -c "$size" >"$part" && [ "$(wc -c <"$part")" -eq "$size" ] && chmod 700 "$part" || exit 1

    # A program that this host's libraries cannot run stays too, so that it is sent only once.
    "$part" --version </dev/null >/dev/null 2>&1 || chmod 600 "$part"

    # Another job may have sent it meanwhile, and a program that runs must keep its file.
    ln "$part" "$program" 2>/dev/null || [ -e "$program" ] || mv "$part" "$program"
  ) || exit 1
fi

if [ ! -x "$program" ]; then
  program=$(PATH=$PATH:$HOME/.cargo/bin:$HOME/.local/bin command -v xtask) || {
    echo "xtask-link missing $(uname -sm)"
    exit 1
  }
fi
exec "$program" "$@"
