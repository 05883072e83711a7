#!/bin/sh
# Copies the bin and share beside this script into PREFIX (default: ~/.local), under any DESTDIR.
# `install.sh uninstall` removes what it copied. Neither touches Paddock's state.
set -eu
umask 022
fail() {
	printf 'install.sh: %s\n' "$1" >&2
	exit 1
}

prefix=${PREFIX:-$HOME/.local}
case $prefix in
# Few shells expand it in `make install PREFIX=~/opt`.
\~ | \~/*) prefix=$HOME${prefix#\~} ;;
/*) ;;
*) prefix=$PWD/$prefix ;;
esac
prefix=${prefix%/}
target=${DESTDIR:-}$prefix
case $target in /* | '') ;; *) target=$PWD/$target ;; esac
record=$target/share/paddock/installed-files

# remove_except LIST deletes the recorded files that are not in LIST.
remove_except() {
	while IFS= read -r file; do
		printf '%s\n' "$1" | grep -qxF -e "$file" || rm -f "$target/$file"
	done <"$record"
}

copy() {
	CDPATH='' cd "$(dirname "$0")"
	[ -f bin/adminctl ] || fail "there are no programs beside this script; in a checkout, run make install"
	# The Finder leaves a .DS_Store in a directory that it has shown.
	files=$(find bin share -type f ! -name '.*' | sort)
	for file in $files; do
		if { [ -e "$target/$file" ] || [ -L "$target/$file" ]; } && ! grep -sqxF -e "$file" "$record"; then
			fail "$target/$file is there already, and this script did not put it there; remove it, or set another PREFIX"
		fi
	done
	{ mkdir -p "$target/bin" "${record%/*}" && [ -w "$target/bin" ] && touch "$record"; } ||
		fail "cannot write to $target; set PREFIX to a directory of your own"
	# Recorded first, so that an interrupted run can be repeated or undone.
	printf '%s\n' "$files" >>"$record"
	for file in $files; do
		# By name, since nothing passes `test -x` on a file system mounted noexec.
		case $file in bin/* | *.sh) mode=755 ;; *) mode=644 ;; esac
		mkdir -p "$target/${file%/*}"
		# A rename replaces a program that is running, and never leaves half of one.
		install -m $mode "$file" "$target/$file.new"
		mv -f "$target/$file.new" "$target/$file"
	done
	remove_except "$files"
	printf '%s\n' "$files" >"$record"
	printf 'Installed in %s. Next: adminctl doctor, then adminctl setup CLIENT --workspace DIR\n' "$target/bin"
	case ${DESTDIR:+:$prefix/bin:}:$PATH: in
	*":$prefix/bin:"*) ;;
	*) printf '%s is not on your PATH. Add it there first.\n' "$prefix/bin" ;;
	esac
}

uninstall() {
	[ -f "$record" ] || fail "Paddock is not installed in $target; set the PREFIX that it was installed with"
	# Paddock names its programs by a path with no link in it, which each kind of service file escapes.
	executor=$(cd "$target/bin" 2>/dev/null && pwd -P || printf '%s' "$target/bin")/paddock-executor
	in_unit=$(printf '%s\n' "$executor" | sed 's/%/%%/g')
	in_plist=$(printf '%s\n' "$executor" | sed 's/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g; s/"/\&#34;/g' | sed "s/'/\\&#39;/g")
	if grep -sqF -e "$in_unit" -e "$in_plist" "${XDG_CONFIG_HOME:-$HOME/.config}"/systemd/user/paddock-*.service "$HOME"/Library/LaunchAgents/paddock.*.plist; then
		fail "its services would keep trying to start; run adminctl uninstall first"
	fi
	remove_except ''
	rm "$record"
	find "$target/share/doc/paddock" "${record%/*}" -depth -type d -exec rmdir {} \; 2>/dev/null || true
	printf 'Removed from %s. Your workspaces, settings and audit log stay.\n' "$target"
	# One with a job or a schedule never exits by itself, and adminctl is gone.
	ps -A -ww -o pid= -o args= 2>/dev/null | while read -r pid command; do
		case $command in
		"$executor --on-demand"*) printf 'The executor still runs. To end it and its jobs: kill %s\n' "$pid" ;;
		esac
	done
}

case $* in
'') copy ;;
uninstall) uninstall ;;
*) fail "the usage is [PREFIX=DIR] [DESTDIR=DIR] install.sh [uninstall]" ;;
esac
