"""`dxonnx blame` as a function."""

from collections.abc import Mapping
from dataclasses import asdict
from numbers import Integral
from typing import Any

from dxonnx.analysis.blame import blame as find
from dxonnx.api.arguments import configured
from dxonnx.api.calls import Data, Model, StrPath
from dxonnx.api.given import as_path
from dxonnx.errors import ConfigError
from dxonnx.progress import Listener


def blame(
    reference: Model | Mapping[str, Any] | None = None,
    candidate: Model | Mapping[str, Any] | None = None,
    *,
    seeds: Data = None,
    mend: StrPath | None = None,
    keep: int | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """What `dxonnx blame --json` prints. Models, seeds and settings are given as for `run`.

    `mend` names a new file for the candidate with its worst `keep` parts restored.
    """
    if not isinstance(keep, Integral | None):
        raise ConfigError(f"keep must be a whole number, not {keep!r:.60}")
    file = None if mend is None else as_path(mend, "mend")
    models = [each for each in (reference, candidate) if each is not None]
    with configured(models, config, settings, seeds={"path": seeds}) as gathered:
        return asdict(find(gathered, Listener(), mend=file, keep=keep and int(keep)))
