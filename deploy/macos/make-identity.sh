#!/bin/sh
# Puts a self-signed code-signing certificate in your login keychain. macOS ties
# desktopd's permissions to the certificate, so they then outlast an upgrade.
set -eu
name="Paddock Desktop"
if security find-identity -p codesigning | grep -qF "\"$name\""; then
	echo "The keychain has the identity \"$name\" already."
	exit
fi
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
cat >"$dir/config" <<END
[req]
prompt = no
distinguished_name = subject
x509_extensions = use
[subject]
CN = $name
[use]
basicConstraints = critical,CA:false
keyUsage = critical,digitalSignature
extendedKeyUsage = critical,codeSigning
END
# The system's own openssl, since the keychain cannot read what newer ones export by default.
/usr/bin/openssl req -x509 -newkey rsa:2048 -nodes -days 7300 -config "$dir/config" -keyout "$dir/key" -out "$dir/certificate"
/usr/bin/openssl pkcs12 -export -inkey "$dir/key" -in "$dir/certificate" -name "$name" -passout pass:transit -out "$dir/identity.p12"
# No program is given the key in advance, so macOS asks you each time that something signs with it.
security import "$dir/identity.p12" -P transit -x
echo "Now run: adminctl install --desktop --sign \"$name\""
