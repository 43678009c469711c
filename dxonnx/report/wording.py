"""Numbers and other people's text, as they appear in a report."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import quote

from dxonnx.core.records.comparison import Drift, Estimate
from dxonnx.core.words import rounded
from dxonnx.inputs.registry import INPUTS
from dxonnx.kinds.base.wording import Presenter
from dxonnx.store.manifest import HeadEntry

_LISTED_VALUES = 10


def moment(stamp: str) -> str:
    try:
        time = datetime.fromisoformat(stamp)
    except ValueError:
        return stamp
    return f"{time.day} {time:%B %Y, %H:%M %Z}".strip()


def interval(estimate: Estimate | Drift, form: Callable[[float], str] = rounded) -> str:
    if estimate.high is None:
        return f"{form(estimate.low)} or more"
    return f"{form(estimate.low)} to {form(estimate.high)}"


def points(share: float) -> str:
    """A change in a share, in percentage points."""
    return f"{100 * share:+z.1f}"


def level_name(level: str) -> str:
    """The records call the lowest level "close", which on a page is a verdict."""
    return "a close call" if level == "close" else level


def in_words(parts: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def address(entry: str) -> str:
    """A link to a file of the run folder. An entry cannot make it lead anywhere else."""
    parts = [quote(part, safe="", errors="replace") for part in entry.split("/")]
    return "./" + "/".join(part for part in parts if part.strip("."))


def base_name(path: object) -> str:
    """Without the folders, which say nothing to a reader on another machine."""
    return PureWindowsPath(str(path)).name


def kind_of_change(spec: str) -> str:
    name = spec.partition(":")[0].strip().lower()
    kinds = (kind.constraints for kind in INPUTS.loaded_first())
    known = next((each[name] for each in kinds if name in each), None)
    return (known.summary if known else "") or name


def search_name(constraint: str, head: str | None) -> str:
    return constraint if head is None else f"{constraint} on {head}"


def oracle_choice(head: HeadEntry) -> str | None:
    """Which oracle the graph suggested, and why. There is nothing to say if the user chose it."""
    if head.reason is None:
        return None
    which = "" if head.name is None else f" for {head.name}"
    return f"Oracle{which}: {head.rule.kind}, chosen from the graph because {head.reason}."


def label_wording(presenters: dict[str | None, Presenter[Any]]) -> type[Presenter[Any]]:
    """Whose words to use for labels. Of several heads, only a record tells which has them."""
    first, *others = presenters.values()
    return Presenter if others else type(first)


def setting(value: Any) -> str:
    """A value from run.json on one line. It may be a list with one entry per column."""
    if isinstance(value, dict):
        return setting([f"{key} = {setting(each)}" for key, each in value.items()])
    if isinstance(value, list | tuple):
        if len(value) > _LISTED_VALUES and isinstance(value[0], float):
            return f"({len(value):,} values)"
        shown = ", ".join(setting(each) for each in value[:_LISTED_VALUES])
        return f"{shown}, … ({len(value):,} in all)" if len(value) > _LISTED_VALUES else shown
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)
