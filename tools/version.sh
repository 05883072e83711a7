#!/bin/sh
# Prints the version of this tree: 1.2.3 at the tag v1.2.3, and 1.2.3+COMMITS.gHASH[.dirty] after it.
set -eu
CDPATH='' cd "$(dirname "$0")/.."
# An unpacked copy may lie inside some other repository.
if [ ! -e .git ] || ! commit=$(git rev-parse --short=12 HEAD 2>/dev/null); then
	echo 0.0.0+unknown
	exit
fi
tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*.[0-9]*.[0-9]*' --exclude '*[!0-9A-Za-z.-]*' 2>/dev/null) || tag=
since=$(git rev-list --count "${tag:+$tag..}HEAD")
dirty=$(git --no-optional-locks status --porcelain)
tag=${tag:-v0.0.0}
if [ "$since" = 0 ] && [ -z "$dirty" ]; then
	echo "${tag#v}"
else
	echo "${tag#v}+$since.g$commit${dirty:+.dirty}"
fi
