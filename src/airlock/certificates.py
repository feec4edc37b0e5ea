"""A sandbox's certificate authority, and the certificates with which Guard answers for the hosts that it decrypts."""

import functools
import ipaddress
import os
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from airlock.protocol.control import Authority

MAX_CERTIFICATES = 128
_BACKDATING = timedelta(days=1)  # a guest's clock lags after sleep
_AUTHORITY_LIFE = timedelta(days=20 * 365)
_HOST_LIFE = timedelta(days=45)  # each is made anew every month


def new_authority(name: str) -> Authority:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = _name(f"Airlock CA for {name}")
    certificate = _builder(subject, subject, key, authority=True).sign(key, hashes.SHA256())
    return Authority(certificate.public_bytes(serialization.Encoding.PEM).decode(), _pem(key).decode())


class Issuer:
    def __init__(self, authority: Authority) -> None:
        self._certificate = x509.load_pem_x509_certificate(authority.certificate.encode())
        key = serialization.load_pem_private_key(authority.key.encode(), None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("the sandbox's CA key is not one that Airlock made")
        self._key = key
        self._cached = functools.lru_cache(MAX_CERTIFICATES)(self._context)

    def context(self, host: str, protocols: tuple[str, ...]) -> ssl.SSLContext:
        """A server's context for `host`, offering `protocols` by ALPN."""
        return self._cached(host, protocols, datetime.now(UTC).strftime("%Y-%m"))

    def _context(self, host: str, protocols: tuple[str, ...], _month: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.set_alpn_protocols(protocols)
        # The ssl module loads keys only from a path, and this one must not touch a disk.
        with os.fdopen(os.memfd_create("certificate"), "wb", buffering=0) as memory:
            memory.write(self._issue(host))
            context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}")
        return context

    def _issue(self, host: str) -> bytes:
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = (
            _builder(_name(host), self._certificate.subject, key, authority=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.SubjectAlternativeName([_alternative_name(host)]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        return certificate.public_bytes(serialization.Encoding.PEM) + _pem(key)


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, authority: bool
) -> x509.CertificateBuilder:
    now, life = datetime.now(UTC), _AUTHORITY_LIFE if authority else _HOST_LIFE
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    public, serial = key.public_key(), x509.random_serial_number()
    return (
        x509.CertificateBuilder(issuer, subject, public, serial, now - _BACKDATING, now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        .add_extension(x509.BasicConstraints(ca=authority, path_length=0 if authority else None), critical=True)
        .add_extension(usage, critical=True)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name[:64])])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
