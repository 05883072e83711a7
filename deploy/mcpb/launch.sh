#!/bin/sh
# Starts the gateway of an unpacked MCP bundle. A manifest cannot choose a program
# by processor, and Claude Desktop unpacks every file without its execute bit.
set -eu
case $(uname -sm) in
'Darwin arm64') platform=darwin_arm64 ;;
'Darwin x86_64') platform=darwin_amd64 ;;
'Linux aarch64') platform=linux_arm64 ;;
'Linux x86_64') platform=linux_amd64 ;;
*) platform=none ;;
esac
bin=${0%/*}/$platform
if [ ! -d "$bin" ]; then
	echo "This bundle has no Paddock for $(uname -sm)." >&2
	exit 1
fi
for program in "$bin"/adminctl "$bin"/paddock-*; do
	[ -x "$program" ] || chmod u+x "$program"
done
exec "$bin/paddock-gateway" "$@"
