# shellcheck shell=sh
# Stands in for a real build.
set -eu
mkdir -p build
echo "$(cat /etc/toolkit), examples: $EXAMPLES" >build/report.txt
