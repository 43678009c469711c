"""The operators in the manual, and in the list for `inspect`. Running this module rewrites both."""

from collections import defaultdict
from pathlib import Path

from dxonnx.backends.onnx.abilities import CONVERTED
from dxonnx.backends.onnx.gradients.torch_view.registry import DOMAIN, OPERATORS

PAGE = Path(__file__).parents[4] / "docs" / "operators.md"
START, END = "<!-- operators:start -->\n", "<!-- operators:end -->\n"


def table():
    rows = defaultdict(list)
    for name, entry in sorted(OPERATORS.items()):
        if name.startswith(f"{DOMAIN}."):
            continue
        family = "onnx2torch's own"
        if entry.converter:
            family = entry.converter.__module__.rpartition(".")[2]
        rows[family, entry.note].append(f"`{name}`")
    lines = [
        f"| {key[0]} | {', '.join(names)} | {key[1]} |\n" for key, names in sorted(rows.items())
    ]
    return "| Converters | Operators | Notes |\n|---|---|---|\n" + "".join(lines)


def current_page():
    text = PAGE.read_text(encoding="utf-8")
    return text[: text.index(START)] + START + table() + text[text.index(END) :]


def names():
    """Without those that are converted in some of their forms only."""
    partly = ("only", "without", "definition")
    whole = [n for n, entry in OPERATORS.items() if not any(w in entry.note for w in partly)]
    return "".join(f"{name}\n" for name in sorted(whole) if not name.startswith(f"{DOMAIN}."))


def test_the_list_is_the_registry():
    assert CONVERTED.read_text(encoding="utf-8") == names(), f"run: python -m {__name__}"


def test_the_table_is_the_registry():
    assert PAGE.read_text(encoding="utf-8") == current_page(), f"run: python -m {__name__}"


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
    CONVERTED.write_text(names(), encoding="utf-8")
