"""A throw-away certificate authority."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from .process import scratch_folder


class Certificate(NamedTuple):
    cert_file: Path
    key_file: Path


class CertificateAuthority:
    def __init__(self):
        self.cert_file, self._key_file = _make_certificate(
            "-subj", "/CN=dlock test CA", "-addext", "keyUsage=keyCertSign"
        )

    def issue(self, names="DNS:localhost,IP:127.0.0.1"):
        """A certificate for a server or a client."""
        return _make_certificate(
            *("-subj", "/CN=dlock test", "-CA", self.cert_file, "-CAkey", self._key_file),
            *("-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"),
        )


def _make_certificate(*options):
    folder = scratch_folder("tls")
    made = Certificate(folder / "cert.pem", folder / "key.pem")
    command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-newkey", "ec"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-out", made.cert_file, "-keyout", made.key_file, *options]
    subprocess.run(command, check=True, capture_output=True)
    return made
