"""Seeded mutation of files, for tests that let only DxonnxError come out of a parser.

DXONNX_MUTATIONS multiplies the number of mutations, for a longer search.
"""

import io
import json
import os
import random
import re
import traceback
import zipfile

import numpy as np

from dxonnx.core.errors import DxonnxError

_TOKENS = [
    *(bytes([byte]) for byte in b"\0\xff\n\r\t \"'\\,;.:=#[]{}()-x09"),
    *(text.encode() for text in ("nan", "inf", "-1", "1e999", "1e300", "²", "٣", "\ufeff", "sep=")),
    *(b"", b"true", b"null", b"4294967295", b"\xff" * 4, b"9" * 30, b"9" * 5000, b"[" * 3000),
]
_VALUES = [None, True, 0, -1, 1, 2, 40, 10**6, 2**40, 10**400, 0.5, -1e300, 1e300, np.nan, np.inf]
_VALUES += ["", "x", "..", "\0", "x" * 300, "\udcff", [], [[]], [0], [[1, 2], [3]], {}, {"x": 1}]
_TYPES = ["u1", "i1", "u8", "i8", "f2", "f8", ">f4", "?", "c8", "S3", "U3", "M8[s]", "V4", "O"]


def mutate_bytes(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(data) + 1)
        stop = start + rng.choice([0, 1, 1, 2, 8])
        if rng.random() < 0.4 and (words := list(re.finditer(rb"[\w.]+|\n.*", data))):
            start, stop = rng.choice(words).span()
        other = rng.randrange(len(data) + 1)
        middle = rng.choice(
            [*rng.sample(_TOKENS, 3), rng.randbytes(stop - start), data[other : other + 12]]
        )
        data = data[:start] + middle + data[stop:] * (rng.random() > 0.05)
    return data


def mutate_value(value, rng):
    """Nested lists and dicts, with one part replaced, dropped or doubled."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.08:
        return rng.choice(_VALUES)
    value = value.copy()
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = rng.choices(keys, [len(repr(value[each])) ** 0.5 for each in keys])[0]
    if rng.random() < 0.05:
        del value[key]
    elif isinstance(value, list) and rng.random() < 0.1:
        value.append(value[key])
    else:
        value[key] = mutate_value(value[key], rng)
    return value


def mutate_array(data, rng):
    """A well-formed .npy file with another type, shape or value."""
    array = np.load(io.BytesIO(data))
    way = rng.randrange(4)
    if way == 0:
        array = np.zeros(array.shape, rng.choice(_TYPES))
    elif way == 1:
        array = np.resize(array, [rng.choice([0, 1, 2, 3, 4]) for _ in range(rng.randrange(6))])
    elif array.dtype.kind in "iuf" and way == 2:
        array = np.array(array, rng.choice(_TYPES), order="F")
    elif array.dtype.kind in "iuf":
        value = rng.choice([-1, 0, 7, 2**31, 2**62, 0.5, 1e308, np.nan])
        array = array.astype(type(value))
        array.flat[rng.randrange(array.size)] = value
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def mutate_member(data, rng):
    """A zip file whose checksums are right, so that the change reaches what reads the member."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            if name != chosen:
                new.writestr(name, old.read(name))
            elif rng.random() > 0.1:
                new.writestr(name, mutate(name, old.read(name), rng))
    return buffer.getvalue()


def mutate(name, data, rng):
    """Mostly a change that keeps the file's outer format, and otherwise one to its bytes."""
    suffix = name.rpartition(".")[2]
    if rng.random() < 0.75:
        if suffix in ("json", "jsonl"):
            parts = data.splitlines() if suffix == "jsonl" else [data]
            at = rng.randrange(len(parts))
            parts[at] = json.dumps(mutate_value(json.loads(parts[at]), rng)).encode()
            return b"\n".join([*parts, b""])
        if suffix in ("npz", "xlsx"):
            return mutate_member(data, rng)
        if suffix == "npy" and rng.random() < 0.6:
            return mutate_array(data, rng)
    return mutate_bytes(data, rng)


def assert_only_our_errors(path, read, count):
    """Call `read` with the file at `path` as it is, and then with `count` mutations of it."""
    read()
    original, escaped = path.read_bytes(), {}
    for number in range(count * int(os.environ.get("DXONNX_MUTATIONS", "1"))):
        path.unlink()  # some file systems flush a file that is overwritten, which is slow
        path.write_bytes(mutate(path.name, original, random.Random(f"{path.name} {number}")))
        try:
            read()
        except DxonnxError:
            continue
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [each for each in frames if f"dxonnx{os.sep}" in each.filename][-1]
            escaped.setdefault(
                f"{last.filename}:{last.lineno}", f"mutation {number}: {error!r:.150}"
            )
    path.write_bytes(original)
    assert not escaped, "\n".join(f"{place}: {what}" for place, what in escaped.items())
