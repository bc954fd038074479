#!/usr/bin/env bash
# Writes an authority, two nodes and a client that it has signed, and a stranger that it has not.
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
signed=(-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE)
identity node "${signed[@]}" -addext subjectAltName=IP:127.0.0.1,DNS:localhost
identity elsewhere "${signed[@]}" -addext subjectAltName=DNS:elsewhere.invalid
identity client "${signed[@]}"
