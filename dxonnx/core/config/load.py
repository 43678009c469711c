"""Read a config file, lay flags over it, and validate the result."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import webencodings
from pydantic import ValidationError

from dxonnx.core.config.entries import Entry, choose_models
from dxonnx.core.config.messages import explain
from dxonnx.core.config.schema import Config
from dxonnx.core.config.trust import check_config_file
from dxonnx.core.errors import ConfigError

Tables = Mapping[str, Any]  # flags, or the `settings` of the Python API

_PATH_KEYS = {"seeds": ("path", "labels"), "oracle": ("class_names",), "coverage": ("profile",)}
_MODEL_PATHS = ("path", "tokenizer", "python", "weights")
_KEYWORD_KEYS = {"preset", "layout", "channel_order", "interpolation", "output_kind", "provider"}
_KEYWORD_KEYS |= {"optimization", "kind", "criterion", "strategy", "device", "letterbox", "pooling"}
_KEYWORD_KEYS |= {
    "runtime",
    "detector",
    "units",
    "masks",
    "output_channel_order",
    "fit",
    "background",
    "pages",
}
_BRITISH = {"center": "centre", "normalized": "normalised"}
_COLUMN_KEYS = {"label_column", "id_column", "columns", "increase", "free", "integer", "one_hot"}
_MAX_BYTES = 256 * 2**20  # room for a mean and a std for each of several million columns
_STRING_OR_COMMENT = re.compile(
    r'"{3}(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'{3}(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+",
    re.DOTALL,
)
_UNDECODED = re.compile("[\ud800-\udfff]")  # how Python holds a name's bytes that are not UTF-8
_DEEP_KEY = re.compile(r"\.(?:[^\S\n]*+[\w-]++[^\S\n]*+\.){16}")


def load_config(
    file: Path | None = None,
    models: Sequence[Path | Entry] = (),
    **flags: Mapping[str, Any],
) -> Config:
    """The settings in `file`, with `flags` (a mapping per table; `None` is unset) laid over them.

    Models named in `models` replace the file's list, and keep the entry that has the same path.
    """
    return check_config_file(lay_over(read_config(file, flags), models, flags), file, bool(models))


def read_config(file: Path | None, flags: Tables) -> dict[str, Any]:
    """The tables of `file`, checked, without the keys that `flags` make void."""
    if file is None:
        return {}
    data = _read(file)
    respell(data)
    _anchor_paths(data, file)
    validate_config(data, str(file))
    keys = "labels", "label_column"
    if any(flags.get("seeds", {}).get(key) is not None for key in keys):  # either replaces both
        data["seeds"] = data.get("seeds", {}) | dict.fromkeys(keys)
    return data


def validate_config(data: Mapping[str, Any], source: str | None, *, stored: bool = False) -> Config:
    """`data` as settings. `source` names its file, or is `None` for flags.

    Settings that were `stored` by a run may come from a later release, so unknown keys are skipped.
    """
    try:
        return Config.model_validate(data, extra="ignore" if stored else None)
    except ValidationError as error:
        raise ConfigError(explain(error, source)) from None


def lay_over(data: Mapping[str, Any], models: Sequence[Path | Entry], flags: Tables) -> Config:
    """Valid settings, with other models and flags. `flags["models"]` is a list of entries."""
    entries = choose_models(data.get("models", []), models, flags.get("models", ()))
    tables = {**data, "models": entries}
    for table in flags.keys() - {"models"}:
        given = {key: value for key, value in flags[table].items() if value is not None}
        tables[table] = (data.get(table) or {}) | given
    return validate_config(tables, None)


def map_paths(data: Any, convert: Callable[[Path], Any]) -> Any:
    """Dumped settings, with each path converted."""
    if isinstance(data, dict):
        return {key: map_paths(value, convert) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [map_paths(value, convert) for value in data]
    return convert(data) if isinstance(data, Path) else data


def paths_of(config: Config) -> list[Path]:
    paths: list[Path] = []
    map_paths(config.model_dump(), paths.append)
    return paths


def check_recordable(config: Config) -> None:
    """A run folder names its sources in JSON and TOML, which hold only Unicode."""
    for path in paths_of(config):
        if _UNDECODED.search(whole := str(path.absolute())):
            raise ConfigError(
                f"{whole}: this path is not valid UTF-8, so the run folder cannot record it; "
                "rename the file or its folder"
            )


def relative_path(path: Path, folder: Path) -> str | None:
    """`path` as a file in `folder` would name it, or `None` if it cannot, as across drives."""
    # Only the folders are resolved: a model that is a link keeps the name its user knows.
    try:
        text = os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
    except ValueError:
        return None
    return None if _UNDECODED.search(text) else Path(text).as_posix()


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            raw = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{file}: cannot read the config file: {error.strerror}") from None
    if len(raw) > _MAX_BYTES:
        raise ConfigError(f"{file}: too large to be a config file")
    try:
        text, _ = webencodings.decode(raw, "utf-8", "strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{file}: line {line} is not UTF-8. Save the file as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _DEEP_KEY.search(_STRING_OR_COMMENT.sub("_", text)):  # tomllib needs quadratic memory
        raise ConfigError(f"{file}: a key is nested too deeply")
    try:
        return _parse(text)
    except tomllib.TOMLDecodeError as error:
        hint = ""
        if "\\" in text and any(word in str(error) for word in ("escape", "hex", "\\")):
            hint = " Write Windows paths in 'single quotes' or with forward slashes."
        elif re.search("[=[,] *[\u2018\u201c\u201e]", text):
            hint = " Replace the curly quotes with straight ones."
        elif re.search(r"= *(True|False|TRUE|FALSE)\b", text):
            hint = " Write true and false in lower case."
        elif "Invalid value" in str(error):
            hint = ' Text needs "quotes", and a number a digit before its point.'
        raise ConfigError(f"{file}: not valid TOML: {error}.{hint}") from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{file}: a value is nested too deeply or is too long") from None


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:  # text copied from a web page has no-break spaces
        return tomllib.loads(text.replace("\N{NO-BREAK SPACE}", " "))


def respell(data: dict[str, Any]) -> None:
    """Accept what can mean only one thing: "NCHW", a column's position as a number, "tab"."""
    entries = _entries(data)
    detectors: list[Any] = [entry.get("detector") for entry in entries if isinstance(entry, dict)]
    for table in [*data.values(), *_head_tables(data), *entries, *detectors]:
        for key, value in table.items() if isinstance(table, dict) else ():
            if key in _KEYWORD_KEYS and isinstance(value, str):
                table[key] = _BRITISH.get(word := value.strip().lower(), word)
            elif key in _COLUMN_KEYS:
                table[key] = _names(value)
            elif key == "delimiter" and value in ("tab", "\\t"):
                table[key] = "\t"


def _head_tables(data: dict[str, Any]) -> list[Any]:
    heads = oracle.get("heads") if isinstance(oracle := data.get("oracle"), dict) else None
    return list(heads.values()) if isinstance(heads, dict) else []


def _entries(data: dict[str, Any]) -> list[Any]:
    entries = data.get("models")
    return entries if isinstance(entries, list) else []


def _names(columns: Any, depth: int = 2) -> Any:
    """Positions of columns as text: alone, in a list, or in a list of groups."""
    if isinstance(columns, list) and depth:
        return [_names(each, depth - 1) for each in columns]
    return str(columns) if type(columns) is int else columns


def _anchor_paths(data: dict[str, Any], file: Path) -> None:
    folder = file.parent
    places = [(entry, key) for entry in _entries(data) for key in _MODEL_PATHS]
    places += [(data.get(table), key) for table, keys in _PATH_KEYS.items() for key in keys]
    places += [(head, "class_names") for head in _head_tables(data)]
    for table, key in places:
        if isinstance(table, dict) and isinstance(text := table.get(key), str):
            if "\0" in text or not text.strip():
                raise ConfigError(f"{file}: `{key}` must be a path, not {text!r}")
            path = folder / os.path.expanduser(text)  # noqa: PTH111 (Path's raises on ~unknown)
            if "\\" in text and not os.path.lexists(path):  # written on Windows
                path = folder / text.replace("\\", "/")
            table[key] = path
