#!/bin/sh
# Makes the certificates of `tests/it/tls.rs`, which protect nothing. It needs OpenSSL 3.0 or 3.1:
# later versions write X.509 version 3 even when there are no extensions. `faketime` dates them
# back, so that they are valid on a machine whose clock is behind.
set -eu
cd "$(dirname "$0")"
keys=$(mktemp -d)
trap 'rm -r "$keys"' EXIT
for key in leaf.key other.key "$keys/root" "$keys/impostor" "$keys/constrained" "$keys/middle"; do
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$key"
done

# sign NAME KEY COMMON_NAME ISSUER EXTENSIONS [DAYS]
sign() {
    signer="-CA $4.crt -CAkey $keys/$4"
    [ "$4" != self ] || signer="-key $2"
    printf '%b' "$5" >"$keys/extensions"
    openssl req -new -key "$2" -subj "/CN=$3" |
        faketime 2020-01-01 openssl x509 -req $signer -days "${6:-36500}" \
            ${5:+-extfile "$keys/extensions"} -out "$1.crt"
}
authority='basicConstraints=critical,CA:TRUE'
sign root "$keys/root" root self "$authority"
sign impostor "$keys/impostor" root self "$authority"
sign constrained "$keys/constrained" constrained self "$authority\nnameConstraints=permitted;DNS:b.test"
sign middle "$keys/middle" middle root "$authority\nnameConstraints=permitted;DNS:b.test"

sign self-signed leaf.key db.a.test self "$authority"
sign self-signed-v1 leaf.key db.a.test self ''
sign self-signed-expired leaf.key db.a.test self "$authority" 1
sign self-signed-client leaf.key db.a.test self "$authority\nextendedKeyUsage=clientAuth"
sign v1 leaf.key db.a.test root ''
sign v1-expired leaf.key db.a.test root '' 1
sign v1-constrained leaf.key db.a.test constrained ''
sign named leaf.key unused.test root 'subjectAltName=DNS:db.a.test'
sign wildcard leaf.key '*.a.test' root 'basicConstraints=CA:FALSE'
sign address leaf.key 127.0.0.1 root 'basicConstraints=CA:FALSE'
sign other-address leaf.key 127.0.0.1 root 'subjectAltName=IP:127.0.0.2'
sign below-constrained leaf.key db.a.test constrained 'basicConstraints=CA:FALSE'
sign below-middle leaf.key db.a.test middle 'basicConstraints=CA:FALSE'
cat middle.crt >>below-middle.crt
rm middle.crt
