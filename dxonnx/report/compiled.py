"""Keeps compiled templates, since compiling them takes several times as long as rendering."""

import hashlib
from contextlib import suppress
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket, FileSystemBytecodeCache


class _Cache(FileSystemBytecodeCache):
    """No report may fail for the sake of its cache."""

    def load_bytecode(self, bucket: Bucket) -> None:
        try:
            super().load_bytecode(bucket)
        except Exception:  # a damaged file can raise anything
            bucket.reset()

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def template_cache(settings: Path) -> jinja2.BytecodeCache | None:
    """In Jinja's temporary folder, which it uses only if the user owns it and no one else has any
    access. `settings` is the module that sets up the environment: escaping is compiled in, and
    Jinja itself notices only a changed template."""
    try:
        key = hashlib.sha256(jinja2.__version__.encode() + settings.read_bytes()).hexdigest()
        return _Cache(pattern=f"dxonnx-{key[:16]}-%s")
    except (OSError, RuntimeError):
        return None
