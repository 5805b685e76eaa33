# shellcheck shell=sh
# Stands in for a real build: writes a wheel's content into the folder $1, for the version $2.
set -eu
rm -rf "$1"
mkdir -p "$1/tiny-$2.dist-info"
echo "VERSION = '$2'" >"$1/tiny.py"
cd "$1/tiny-$2.dist-info"
printf 'Metadata-Version: 2.1\nName: tiny\nVersion: %s\n' "$2" >METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >WHEEL
: >RECORD
