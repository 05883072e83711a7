#!/bin/sh
# Installs the system packages that are missing for one purpose: run, test, conformance, release or bench.
# It says what it will do before it asks for root, and does nothing if all is there.
set -eu
CDPATH='' cd "$(dirname "$0")/.."
purpose=${1:?usage: tools/setup.sh run|test|conformance|release|bench}

manager=
for candidate in brew apt-get dnf pacman zypper apk; do
	if [ "$candidate" = brew ] && [ "$(uname)" != Darwin ]; then continue; fi
	if [ -z "$manager" ] && command -v "$candidate" >/dev/null; then manager=$candidate; fi
done

missing=
# need PROGRAM PACKAGE
need() { command -v "$1" >/dev/null || missing="$missing $2"; }

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		echo "There is no sudo here. Run this as root, then try again: $*" >&2
		exit 1
	fi
}

need git git
if [ "$(uname)" = Linux ]; then need bwrap bubblewrap; fi
if [ "$purpose" != run ]; then
	need curl curl
	if [ "$manager" = brew ]; then
		need node node
	else
		need node nodejs
		need npm npm
	fi
fi
if [ "$purpose" = test ]; then
	need zsh zsh
	need gcc gcc
	need ps procps
	need python3 python3
	need vi "$([ "$manager" = apt-get ] && echo vim-tiny || echo vim)"
	need less less
	need caddy caddy
	need lsof lsof
	[ -x /usr/sbin/haproxy ] || need haproxy haproxy
	if [ "$(uname)" = Linux ]; then
		need systemd-analyze systemd
		need gnome-keyring-daemon gnome-keyring
		case $manager in
		apt-get) need secret-tool libsecret-tools ;;
		zypper) need secret-tool secret-tool ;;
		*) need secret-tool libsecret ;;
		esac
		need pebble pebble
		need unshare util-linux
		[ -x /usr/sbin/ip ] || need ip "$([ "$manager" = dnf ] && echo iproute || echo iproute2)"
	fi
	case $manager in
	apt-get | apk) ssh_client=openssh-client ssh_server=openssh-server ;;
	dnf | zypper) ssh_client=openssh-clients ssh_server=openssh-server ;;
	*) ssh_client=openssh ssh_server=openssh ;;
	esac
	need ssh $ssh_client
	[ -x /usr/sbin/sshd ] || missing="$missing $ssh_server"
	# Debian's Python cannot make a virtual environment without this.
	if [ "$manager" = apt-get ] && ! /usr/bin/python3 -c 'import ensurepip' 2>/dev/null; then
		missing="$missing python3-venv"
	fi
fi
if [ "$purpose" = release ]; then
	need dpkg-deb dpkg
	need mandoc mandoc
	need ruby ruby
	need shasum perl
	need unzip unzip
	need zsh zsh
elif [ "$purpose" != run ] && [ "$(uname)" = Linux ]; then
	command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null || need chromium chromium
fi
if [ "$purpose" = test ] && [ "$manager" = brew ] && [ ! -d "/Applications/Google Chrome.app" ] && [ ! -d /Applications/Chromium.app ]; then
	missing="$missing google-chrome"
fi
if [ "$purpose" = bench ]; then need rg ripgrep; fi
if [ "$(uname)" = Linux ] && { [ "$purpose" = test ] || [ "$purpose" = bench ]; }; then
	case $manager in
	apt-get) xvfb=xvfb gtk_demos=gtk-3-examples python_gtk="python3-gi gir1.2-gtk-3.0 gir1.2-gtk-4.0" ;;
	dnf) xvfb=xorg-x11-server-Xvfb gtk_demos=gtk3-devel python_gtk="python3-gobject gtk4" ;;
	zypper) xvfb=xorg-x11-server-Xvfb gtk_demos=gtk3-devel python_gtk="python3-gobject-Gdk typelib-1_0-Gtk-4_0" ;;
	pacman) xvfb=xorg-server-xvfb gtk_demos=gtk3-demos python_gtk="python-gobject gtk4" ;;
	*) xvfb=xvfb gtk_demos=gtk+3.0-demo python_gtk="py3-gobject3 gtk4.0" ;;
	esac
	need Xvfb $xvfb
	need openbox openbox
	need dbus-daemon dbus
	need zenity zenity
	need xclip xclip
	need gtk3-widget-factory $gtk_demos
	[ -e /usr/share/dbus-1/services/org.a11y.Bus.service ] || missing="$missing at-spi2-core"
	/usr/bin/python3 -c 'import gi; assert {"3.0", "4.0"} <= set(gi.Repository.get_default().enumerate_versions("Gtk"))' 2>/dev/null || missing="$missing $python_gtk"
fi

if [ -n "$missing" ]; then
	if [ -z "$manager" ]; then
		echo "Install these packages, then try again:$missing" >&2
		exit 1
	fi
	echo "Installing missing system packages with $manager:$missing"
	# shellcheck disable=SC2086 # The list is split into its packages.
	case $manager in
	brew) brew install $missing ;;
	apt-get)
		as_root apt-get update -qq
		as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
		;;
	dnf | zypper) as_root "$manager" install -y $missing ;;
	pacman) as_root pacman -S --needed --noconfirm $missing ;;
	apk) as_root apk add $missing ;;
	esac
fi

# The conformance suite needs Node 22. Where the system's is older, one goes in the cache, and the Makefile finds it there.
if [ "$purpose" = conformance ] && ! node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)'; then
	if ! command -v micromamba >/dev/null; then
		echo "The conformance suite needs Node 22 or later. Install it, or micromamba, which this script then uses." >&2
		exit 1
	fi
	echo "Installing Node 22 from conda-forge in ${PADDOCK_NODE:?run this through make conformance}."
	micromamba create --yes --quiet --prefix "$PADDOCK_NODE" --channel conda-forge nodejs=22
fi

own_bwrap=/usr/local/libexec/paddock/bwrap
restricted=$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null || true)
if [ "$restricted" = 1 ] && ! cmp -s /usr/bin/bwrap $own_bwrap; then
	echo "AppArmor restricts user namespaces here. Installing a copy of bwrap as $own_bwrap, and a profile for it."
	as_root install -D -m 750 -g "$(id -g)" /usr/bin/bwrap $own_bwrap
	as_root install -m 644 deploy/apparmor/paddock-bwrap /etc/apparmor.d/
	as_root apparmor_parser -r /etc/apparmor.d/paddock-bwrap
fi
