#!/usr/bin/env bash
# Writes an authority, a node and a client that it has signed, and a stranger that it has not.
#
#   make_certificates.sh FOLDER
set -euo pipefail
mkdir -p "$1"
cd "$1"

# identity NAME [OPTION...]
identity() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650 \
    -subj "/CN=$1" -keyout "$1.key" -out "$1.pem" "${@:2}" 2>"$1.log" || ! cat "$1.log" >&2
}

identity authority
identity stranger
for name in node client; do
  identity "$name" -CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE
done
