#!/usr/bin/env bash
# Makes the README's picture: runs the gates of examples/cuda on a terminal, and draws what is left on the screen.
# Usage: . "$(.ci/tools)" && docs/picture.sh PATH_OF_XTASK
set -euo pipefail
xtask=$(realpath "$1")
repository=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
terminal=(tmux -f /dev/null -S "$work/tmux")

mkdir "$work/engine"
git -C "$repository/examples/cuda" archive HEAD | tar -C "$work/engine" -x
cd "$work/engine"
# Without a bucket, the run would only warn of that.
sed -i '/^\[cache.remote\]/,/^$/d' .config/gates.toml
git init -q && git add .
export GATES_HOME=$work/state CUDACXX=$NVCC_12 CUDA_HOME=${NVCC_13%/bin/nvcc} LC_ALL=C.UTF-8 AWS_EC2_METADATA_DISABLED=true
unset NO_COLOR CI

# A usual run: the dependencies are built, and a kernel has been edited since.
"$xtask" gate --all-cells -q
sed -i 's/256/128/g; s/255/127/' src/scale.cu
"${terminal[@]}" new-session -d -x 100 -y 50 \
  "echo '$ xtask gate --all-cells'; '$xtask' gate --all-cells; tmux wait-for -S ended; tmux wait-for captured"
"${terminal[@]}" wait-for ended
screen=$("${terminal[@]}" capture-pane -p -e)
"${terminal[@]}" wait-for -S captured
grep -q 'passed.* in ' <<<"$screen"

{
  height=$(($(wc -l <<<"$screen") * 18 + 24))
  echo "<svg xmlns='http://www.w3.org/2000/svg' width='820' height='$height' font-family='monospace' font-size='13'>"
  echo "<rect width='100%' height='100%' rx='6' fill='#1c2128'/>"
  sed 's/&/\&amp;/g; s/</\&lt;/g' <<<"$screen" | awk -F '\033\\[' '
    BEGIN { split("#f47067 #57ab5a #c69026 #539bf5 #b083f0 #39c5cf", colours, " "); plain = fill = "#cdd9e5" }
    {
      printf "<text x=\"16\" y=\"%d\" xml:space=\"preserve\">", NR * 18 + 8
      for (part = 1; part <= NF; part++) {
        end = part == 1 ? 0 : index($part, "m")
        count = split(substr($part, 1, end - 1), codes, ";")
        for (at = 1; at <= count; at++) {
          code = codes[at] + 0
          if (code == 0) { bold = dim = 0 }
          if (code == 0 || code == 39) fill = plain
          if (code == 1) bold = 1
          if (code == 2) dim = 1
          if (code >= 31 && code <= 36) fill = colours[code - 30]
        }
        text = substr($part, end + 1)
        if (text != "") printf "<tspan fill=\"%s\"%s>%s</tspan>", dim ? "#909dab" : fill, bold ? " font-weight=\"bold\"" : "", text
      }
      print "</text>"
    }'
  echo "</svg>"
} >"$repository/docs/run.svg"
