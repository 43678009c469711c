"""Code from several modules does the same once it is copied into one file."""

import importlib
import sys
from textwrap import dedent

import pytest

from dxonnx.report.bundle import Bundle


@pytest.fixture
def bundled(tmp_path, monkeypatch):
    """From the text of some modules: the bundle of `kit.main.Root`, and that class from it."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "kit").mkdir()

    def build(**modules):
        for name, code in ({"__init__": ""} | modules).items():
            (tmp_path / "kit" / f"{name}.py").write_text(dedent(code), "utf-8")
        root = importlib.import_module("kit.main").Root
        bundle, names = Bundle([root]), {"__name__": __name__}
        text = "\n\n".join([*bundle.imports(), *bundle.sections()])
        assert "import kit" not in text and "from kit" not in text
        exec(text, names)
        assert names[bundle.name(root)]()() == root()()
        return text

    yield build
    for name in [name for name in sys.modules if name.partition(".")[0] == "kit"]:
        del sys.modules[name]


def test_one_name_in_two_modules(bundled):
    text = bundled(
        first="""
            from math import pi as SIZE

            def scale(x):
                return "é" * 2, SIZE * x  # stays with its line

            def max(*values):
                return "not the built-in one"
        """,
        second="""
            # Why it is five.
            SIZE = 5

            def scale(x, SIZE_2=7):
                return [SIZE * x for x in range(x)], (lambda SIZE: SIZE)(1), SIZE_2
        """,
        main='''
            import kit.first
            from kit import second
            from .second import SIZE as five

            SIZE = 2

            class Root:
                SIZE = SIZE + 1

                def __call__(self):
                    scale, text = max(0, 3), f"""{SIZE}
                        {five + SIZE}"""
                    own = self.SIZE, text, kit.first.max()
                    return kit.first.scale(scale), second.scale(scale), own
        ''',
    )
    assert "# Why it is five." in text and "# stays with its line" in text


def test_only_what_is_used_is_copied(bundled):
    text = bundled(
        base="""
            import json
            import os.path
            from abc import ABC, abstractmethod

            TABLE = {}
            TABLE["key"] = os.path.basename("a/b")

            def heavy():
                return json.dumps(1)

            class Base(ABC):
                @abstractmethod
                def pullback(self): ...

                def named_in_a_string(self):
                    return TABLE
        """,
        main="""
            from kit.base import Base, heavy

            class Root(Base):
                def run(self):
                    return getattr(self, "named_in_a_string")()

                # This goes with its method.
                def pullback(self):
                    return heavy()

                __call__ = run
        """,
    )
    assert not any(word in text for word in ("pullback", "heavy", "json", "This goes"))


def test_computed_names_keep_every_method(bundled):
    code = """
        from __future__ import annotations

        class Root:
            def __call__(self) -> Unknown:
                return getattr(self, "for_" + "text")()

            def for_text(self):
                return 1
    """
    assert "def for_text" in bundled(main=code)


def test_an_import_that_would_fail_is_refused(bundled):
    code = """
        class Root:
            def __call__(self):
                from dxonnx.words import plain
    """
    with pytest.raises(TypeError, match="imported at the top"):
        bundled(main=code)
