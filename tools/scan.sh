#!/bin/sh
# Fails if a file that git tracks, or would, holds a secret or a path of somebody's machine.
# A made-up secret in a test needs "gitleaks:allow" in a comment on its line.
set -eu
CDPATH='' cd "$(dirname "$0")/.."
gitleaks=$(go tool -modfile=tools/secretrules/go.mod -n gitleaks)
config=$PWD/.ci/gitleaks.toml
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

secrets() { (cd "$copy" && "$gitleaks" dir --config "$config" --no-banner --no-color --redact --verbose --log-level warn --exit-code 9 .); }

# The homes that tests make up.
made_up='(/home|/Users)/(ada|ann|jose?|me|meg|op|u|user|you)$'
machine_paths() {
	found=$(cd "$copy" && {
		grep -rInoE '(^|[^A-Za-z0-9_.~/+"-]|(^|[^+])")(/(home|Users)/[A-Za-z0-9_-]+|/root/[A-Za-z0-9_.]|/var/folders/[a-z0-9_]{2}/)' . | grep -vE "$made_up"
		# A checkout at the top, such as /src, has too common a name.
		case $OLDPWD in /*/*) grep -rInoF -e "$OLDPWD/" . ;; esac
	}) || true
	[ -z "$found" ] || { printf 'Paths of a machine:\n%s\n' "$found" && return 9; }
}

# finds CHECK TEXT shows that the check can fail. The texts are in pieces, since this file is scanned too.
finds() {
	printf '%s\n' "$2" >"$copy/planted.txt"
	"$1" >/dev/null 2>&1 && status=0 || status=$?
	[ "$status" = 9 ] || { echo "The scan missed what was planted for $1." >&2 && exit 1; }
	rm "$copy/planted.txt"
}
finds secrets "token = ghp""_Zk3Vq8Lm2Xw9Rt5Yb7Nc4Hd6Jf1Gs0PaE8uK"
finds machine_paths "cd /home""/somebody/src"

# shellcheck disable=SC2016 # The inner shell leaves out what has been deleted.
git ls-files -z --cached --others --exclude-standard | xargs -0 sh -c 'for file; do [ ! -e "$file" ] || printf "%s\0" "$file"; done' sh |
	tar -c --null -T - -f - | tar -x -f - -C "$copy"
[ -f "$copy/go.mod" ] || { echo "The scan needs a git checkout." >&2 && exit 1; }
status=0
secrets || status=1
machine_paths || status=1
exit $status
