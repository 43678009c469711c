"""Refuse PyTorch archives that would run code, before PyTorch opens them.

Pickles are stopped where they would be read. This covers the other ways in:
`torch.export.load` loads compiled libraries, passes shape expressions to `eval` and pastes names
into generated source, and both formats may call operators that read and write files.
"""

from __future__ import annotations

import ast
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from ...portable.guards import Refusal, refuse_any

_MAX_TEXT_BYTES = 512 * 2**20
_FILE_OPERATOR = re.compile(r"\b(save|from_file)\b")
_OPERATOR = re.compile(r"torch\.ops(\.\w+){2,3}|torch\._?sym_\w+|(_operator|math)\.[a-z]\w*")
_SHAPE_NAME = re.compile(r"[A-Z]\w*|[a-z]+\d+|floor|ceiling|true|false|oo|int_oo")
_SHAPE_SYNTAX = (
    *(ast.Expression, ast.Call, ast.keyword, ast.Tuple, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)
_NOT_RUN = {"metadata", "guards_code"}  # `load_program` drops the guards
_NESTED_JSON = {"in_spec", "out_spec", "context"}
_IDENTIFIERS = {"name", "as_name", "forward_arg_names"}


def screen(file: str, kind: str, trust: bool) -> None:
    hazards = _pt2_hazards if kind == "pt2" else _torchscript_hazards
    try:
        with zipfile.ZipFile(file) as archive:
            refuse_any(hazards(archive), trust)
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, OSError) as error:
        raise Refusal(f"the archive is damaged: {error}") from None


def _text(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> str:
    if member.file_size > _MAX_TEXT_BYTES:
        raise ValueError(f"{member.filename} unpacks to {member.file_size:,} bytes")
    return archive.read(member).decode()


def _torchscript_hazards(archive: zipfile.ZipFile) -> Iterator[str]:
    for member in archive.infolist():
        is_code = member.filename.lower().endswith(".py")
        if is_code and (match := _FILE_OPERATOR.search(_text(archive, member))):
            yield f"its code uses {match[0]!r}, which can read or write files"


def _pt2_hazards(archive: zipfile.ZipFile) -> Iterator[str]:
    for member in archive.infolist():
        name = member.filename.lower()
        below_root = name.partition("/")[2]
        if below_root.startswith("data/aotinductor/"):
            yield "it holds compiled code (AOTInductor)"
        elif below_root.startswith("data/constants/custom_obj"):
            yield "it holds a pickled custom object"
        elif below_root.startswith("models/") or name == "serialized_exported_program.json":
            for key, text in _strings(json.loads(_text(archive, member)), ""):
                if not _is_plain(key, text):
                    yield f"its graph holds code where a plain {key} belongs ({text[:60]!r})"


def _strings(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Every string in a JSON value, with the key that it stands under."""
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            if inner_key not in _NOT_RUN:
                yield from _strings(inner, inner_key)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner, key)
    elif isinstance(value, str) and key in _NESTED_JSON and value.startswith(("[", "{")):
        yield from _strings(json.loads(value), "key")
    elif isinstance(value, str):
        yield key, value


def _is_plain(key: str, text: str) -> bool:
    if key == "expr_str":
        return _is_arithmetic(text)
    if key == "target":
        return bool(_OPERATOR.fullmatch(text)) and not _FILE_OPERATOR.search(text)
    if key in _IDENTIFIERS:
        return not text or text.isidentifier()
    return not re.search(r"""['"\\\r\n]""", text)


def _is_arithmetic(expression: str) -> bool:
    try:
        tree = ast.parse(expression, mode="eval")
    except SyntaxError:
        return False
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            plain = bool(_SHAPE_NAME.fullmatch(node.id))
        elif isinstance(node, ast.Constant):  # SymPy evaluates strings among the arguments too
            plain = bool(re.fullmatch(r"\w+|[-+.\de]+", str(node.value)))
        else:
            plain = isinstance(node, _SHAPE_SYNTAX)
        if not plain:
            return False
    return True
