#!/usr/bin/env bash
# Stands in for one of GitHub's actions under act, as far as the generated workflows use it.
# It keeps caches and artifacts in folders under $SERVICE, and takes each input as WITH_<NAME>.
set -euo pipefail
shopt -s nullglob
mapfile -t paths < <(grep . <<<"${WITH_PATH:-}")

entry_of() { echo "$SERVICE/cache/${1//\//%}"; }

restore() {
  local entry
  entry=$(entry_of "$WITH_KEY")
  if [ -d "$entry" ]; then
    echo "cache-hit=true" >>"$GITHUB_OUTPUT"
  elif [ -n "$WITH_RESTORE_KEYS" ]; then
    for entry in "$(entry_of "$WITH_RESTORE_KEYS")"*; do :; done
  fi
  for index in "${!paths[@]}"; do
    if [ -e "$entry/$index" ]; then
      mkdir -p "${paths[index]}"
      cp -a "$entry/$index/." "${paths[index]}"
    fi
  done
}

save() {
  local entry
  entry=$(entry_of "$WITH_KEY")
  # GitHub never replaces an entry.
  mkdir "$entry" 2>/dev/null || return 0
  for index in "${!paths[@]}"; do
    if [ -e "${paths[index]}" ]; then cp -a "${paths[index]}" "$entry/$index"; fi
  done
}

# Like GitHub's, it keeps the paths below the folder that all share, follows links, and keeps no modes.
upload() {
  local top=${paths[0]} artifact=$SERVICE/artifacts/$WITH_NAME
  for path in "${paths[@]}"; do
    until [[ $path/ == "$top"/* ]]; do top=${top%/*}; done
  done
  mkdir "$artifact"
  for path in "${paths[@]}"; do
    if [ -e "$path" ]; then
      (cd "$top" && find -L ".${path#"$top"}" -type f -exec cp --parents --no-preserve=mode {} "$artifact" \;)
    fi
  done
}

download() {
  # The input is a glob, in which {a,b} is bash's @(a|b).
  shopt -s extglob
  local pattern=${WITH_PATTERN//\{/@(}
  pattern=${pattern//\}/)}
  # shellcheck disable=SC2231
  for artifact in "$SERVICE/artifacts/"${pattern//,/|}; do
    if [ -d "$artifact" ]; then mkdir -p "${paths[0]}" && cp -R "$artifact/." "${paths[0]}"; fi
  done
}

checkout() { git clone --quiet "$ORIGIN" .; }

"$1"
