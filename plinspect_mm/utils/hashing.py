"""Content hashes that identify files. They are not cryptographic."""

import hashlib
from pathlib import Path

import xxhash


def hash_bytes(content: bytes | memoryview) -> str:
    """Return the XXH3-128 hash of `content`, as 32 hexadecimal digits."""
    return xxhash.xxh3_128_hexdigest(content)


def hash_file(path: Path) -> str:
    """Return `hash_bytes` of the file's content, reading it in chunks."""
    with path.open('rb') as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def hash_values(*values: object) -> str:
    """Return the hash of values whose `repr` is the same in every process."""
    return hash_bytes(ascii(values).encode())
