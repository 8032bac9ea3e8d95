"""Host names that a test controls."""

import subprocess
from pathlib import Path


class Names:
    """What names resolve to, for processes that are given `env`."""

    def __init__(self, folder):
        self.folder = folder
        library = folder / "resolver.so"
        source = Path(__file__).with_name("resolver.c")
        subprocess.run(
            ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True
        )
        self.env = {
            "LD_PRELOAD": str(library),
            "RESOLVER_FOLDER": str(folder),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }

    def point(self, name, port, address="127.0.0.1"):
        (self.folder / "new").write_text(f"{address} {port}")
        (self.folder / "new").replace(self.folder / name)
