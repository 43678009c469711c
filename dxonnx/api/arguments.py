"""Turn the arguments of a Python call into a Config."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from dxonnx.api import memory
from dxonnx.api.given import Given, as_path
from dxonnx.core.config import Config
from dxonnx.core.config.entries import Entry
from dxonnx.core.config.load import Tables, lay_over, read_config, respell
from dxonnx.core.config.trust import check_config_file, check_recorded, trusting
from dxonnx.core.errors import ConfigError
from dxonnx.store.reader import MANIFEST, RunFolder

StrPath = str | PathLike[str]


class Serialisable(Protocol):
    """Such as an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Model = StrPath | Serialisable | bytes | Callable[..., Any]
Models = Model | Mapping[str, Any] | Sequence[Model | Mapping[str, Any]]
Data = Any  # a path, an array, a tensor or a list


# The keys that name a file, and what may stand in its place.
_FILE_KEYS = {
    ("seeds", "path"): ("seeds", memory.SEEDS),
    ("seeds", "labels"): ("labels", memory.LABELS),
    ("coverage", "profile"): ("profile", memory.SEEDS),
    ("oracle", "class_names"): ("class_names", memory.NAMES),
}


@contextmanager
def configured(
    models: Any,
    config: Any,
    settings: Any,
    *,
    out: Path | None = None,
    resume: bool = False,
    trust: bool = False,
    **keys: Mapping[str, Any],
) -> Iterator[Config]:
    """The settings of a call, which does its work inside this context.

    `keys` has the call's other arguments by table, as in `seeds={"path": seeds}`, and wins over
    `settings`. What has no file is saved into `out`, or into a temporary folder. If the call fails
    before a run has begun, that is undone.
    """
    file = None if config is None else as_path(config, "config")
    tables = _tables(settings)
    for table, values in keys.items():
        tables.setdefault(table, {}).update(_set(values))
    with trusting(trust), Given(out) as given:
        named = [
            _entry(given, each, f"models[{at}]", at, needs_path=True)
            for at, each in enumerate(listed(models))
        ]
        flags: dict[str, Any] = {
            table: {key: _value(given, table, key, value) for key, value in values.items()}
            for table, values in tables.items()
        }
        flags["models"] = [
            _entry(given, each, f'settings["models"][{at}]', at, needs_path=False)
            for at, each in enumerate(listed((settings or {}).get("models")))
        ]
        respell(flags)
        respell({"models": named})
        yield gather_config(file, named, flags, out if resume else None)


def gather_config(
    file: Path | None, models: Sequence[Path | Entry], flags: Tables, resumed: Path | None = None
) -> Config:
    """A resumed run that names no models takes the settings that its folder records."""
    if resumed is None or file or models or _starts_afresh(flags, resumed):
        config = lay_over(read_config(file, flags), models, flags)
        return check_config_file(config, file, bool(models))
    settings = RunFolder(resumed).config.model_dump()
    settings["search"]["time_limit"] = None
    config = lay_over(settings, (), flags)
    for entry in config.models:
        check_recorded(entry, resumed)
    return config


def _starts_afresh(flags: Tables, out: Path) -> bool:
    """The `settings` of the Python API can name the models too."""
    return bool(flags.get("models")) and not (out / MANIFEST).exists()


def listed(*arguments: Any) -> list[Any]:
    """The models of some arguments, each of which is one model, a list of them, or `None`."""
    return [model for argument in arguments for model in _as_list(argument)]


def _as_list(models: Any) -> list[Any]:
    single = str, PathLike, bytes, bytearray, memoryview, Mapping
    is_one = isinstance(models, single) or hasattr(models, "read") or callable(models)
    if is_one or not isinstance(models, Iterable):  # a Sequential can be iterated
        return [] if models is None else [models]
    return list(models)


def replacements(given: Given, models: Any) -> list[str]:
    """The models of `verify`, as its command line takes them."""

    def text(model: Any, key: Any, at: int) -> str:
        kind = memory.MODEL._replace(wanted="an onnx.ModelProto, its bytes, a module or a function")
        # A file named like one of the run's would be taken to replace that one.
        return str(given.path(model, kind, f"models[{key!r}]", f"replacement{at + 1}"))

    if isinstance(models, Mapping):
        return [f"{name}={text(models[name], name, at)}" for at, name in enumerate(models)]
    return [text(model, at, at) for at, model in enumerate(listed(models))]


def _tables(settings: Any) -> dict[str, dict[str, Any]]:
    example = 'such as {"search": {"effort": 2}}'
    if not isinstance(settings, Mapping | None):
        raise ConfigError(f"settings must be a dict, {example}, not {type(settings).__name__}")
    tables = {str(table): keys for table, keys in _set(settings or {}).items() if table != "models"}
    for table, keys in tables.items():
        if not isinstance(keys, Mapping):
            raise ConfigError(
                f"settings[{table!r}] must be a dict of that table's keys, not "
                f"{type(keys).__name__}: settings holds keys by table, {example}"
            )
    return {table: _set(keys) for table, keys in tables.items()}


def _set(keys: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key): value for key, value in keys.items() if value is not None}


def _entry(given: Given, model: Any, argument: str, at: int, needs_path: bool) -> dict[str, Any]:
    keys = _set(model) if isinstance(model, Mapping) else {"path": model}
    if needs_path and "path" not in keys:
        raise ConfigError(f'{argument} needs the key "path": a file, an onnx.ModelProto or bytes')
    return {
        key: given.path(value, memory.MODEL, argument, f"model{at + 1}")
        if key == "path"
        else _plain(value, f"{argument}[{key!r}]")
        for key, value in keys.items()
    }


def _value(given: Given, table: str, key: str, value: Any) -> Any:
    if (table, key) in _FILE_KEYS:
        name, kind = _FILE_KEYS[table, key]
        return given.path(value, kind, name, name)
    return _plain(value, f"[{table}] {key}")


def _plain(value: Any, argument: str) -> Any:
    """A value as a config file could hold it: a mean may come as an array, or a limit as int64."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(each, argument) for key, each in _set(value).items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each, argument) for each in value]
    if not isinstance(value, str | int | float | PathLike):
        raise ConfigError(
            f"{argument} takes numbers, text, and lists and dicts of them, not "
            f"{type(value).__name__}"
        )
    return value
