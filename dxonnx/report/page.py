"""report.html: hands a run's figures to the templates, with escaping on."""

import base64
import hashlib
import re
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from operator import attrgetter
from pathlib import Path
from string import ascii_uppercase
from types import SimpleNamespace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from dxonnx.audit.counts import seeks_findings
from dxonnx.audit.gate import own_gate
from dxonnx.audit.layers import ROUNDING_DB
from dxonnx.audit.settle import settled
from dxonnx.core import words
from dxonnx.core.config import Config, ModelConfig
from dxonnx.core.errors import SeedError
from dxonnx.core.shell import quote
from dxonnx.inputs.base import pictures
from dxonnx.inputs.base.exhibits import Strip
from dxonnx.portable.arrays import Array
from dxonnx.report import (
    backdoor,
    certificates,
    charts,
    cost,
    decision,
    follow_up,
    harm,
    markup,
    opening,
    proof,
    tradeoff,
    wording,
)
from dxonnx.report.catalogue import catalogue
from dxonnx.report.compiled import template_cache
from dxonnx.report.gallery import Card
from dxonnx.report.kinship import is_unrelated
from dxonnx.report.local_paths import without_folders
from dxonnx.report.rates import Rate
from dxonnx.report.tally import Tally
from dxonnx.store.reader import RunFolder

# The templates that follow the opening, in order. Each writes nothing where it has nothing to say.
# A `<section id="...">` that starts with an `<h2>` gets its place in the list of contents.
SECTIONS = [
    "trigger.html",
    "conditions.html",
    "worst.html",
    "models.html",
    "patterns.html",
    "gallery.html",
    "apart.html",
    "layers.html",
    "meaning.html",
    "provenance.html",
]

# Compiling a template takes far longer than rendering it, so these wait for what they tell of.
_ONLY_WITH = {
    "trigger.html": "run.backdoor",
    "conditions.html": "pairs",
    "worst.html": "pairs",
    "models.html": "searched",
    "patterns.html": "counts.findings",
    "gallery.html": "counts.findings",
}

_HEADING = re.compile(r'<section id="([\w-]+)">\s*<h2>(.*?)</h2>', re.DOTALL)


def render_page(folder: RunFolder, tally: Tally) -> str:
    environment, context = _environment(), _context(folder, tally)
    context["ui"] = environment.get_template("parts.html").make_module(context)
    given = dict(context)

    @cache
    def macros() -> Any:
        return environment.get_template("card.html").make_module(given)

    def render_card(card: Card, small: bool) -> str:
        return Markup(macros().card(card, small))

    context["catalogue"] = catalogue(folder, tally, render_card)
    figures = SimpleNamespace(**context)
    shown = [n for n in SECTIONS if n not in _ONLY_WITH or attrgetter(_ONLY_WITH[n])(figures)]
    sections = "".join(environment.get_template(name).render(context) for name in shown)
    script = files("dxonnx.report").joinpath("templates/browse.js").read_text("utf-8")
    return environment.get_template("report.html").render(
        context,
        answer=markup.finished(environment.get_template("answer.html").render(context)),
        sections=markup.finished(sections),
        contents=[(name, Markup(title)) for name, title in _HEADING.findall(sections)],
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _context(folder: RunFolder, tally: Tally) -> dict[str, Any]:
    """What every template can use."""
    manifest, counts = settled(folder), tally.counts()
    top = charts.ceiling(counts.constraints)

    def shown(view: Callable[[Array], object], entry: str) -> object:
        """A file of the folder, if it can be read."""
        try:
            return view(folder.input(entry))
        except SeedError:
            return None

    return {
        "folder": folder,
        "run": manifest,
        "config": folder.config,
        "tally": tally,
        "counts": counts,
        "names": tally.names,
        "several": len(tally.names) > 1,
        "searched": bool(counts.constraints),
        "seeking": bool(counts.constraints) and seeks_findings(manifest),
        "pairs": opening.ranked(manifest.comparison),
        "judged": opening.judged(manifest),
        "candidates": decision.candidates(manifest),
        "without_folders": without_folders(folder),
        "gate": [each for each in own_gate(folder) if each.met is not None],
        "picture": partial(shown, tally.inputs.canvas),
        "excerpt": partial(shown, tally.inputs.excerpt),
        "curve_top": top,
        "curves": [
            charts.curve(each, tally.entries[each.constraint, each.head], top)
            for each in counts.constraints
            if each.findings
        ],
        "settings": _settings(folder.config),
    }


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("dxonnx.report"),
        bytecode_cache=template_cache(Path(__file__)),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        optimized=False,  # folding constants takes far longer than the one rendering that it serves
    )
    environment.filters |= {
        "address": wording.address,
        "aspect": pictures.aspect,
        "base_name": wording.base_name,
        "breakable": markup.breakable,
        "brief": words.brief,
        "counted": words.counted,
        "data_uri": lambda *given: Markup(pictures.data_uri(*given)),  # only base64 that we made
        "interval": wording.interval,
        "kind_of_change": wording.kind_of_change,
        "level_name": wording.level_name,
        "letter": _letter,
        "likeness": charts.likeness,
        "measured": words.measured,
        "model_settings": _model_settings,
        "moment": wording.moment,
        "n": "{:,}".format,
        "number": words.number,
        "oracle_choice": wording.oracle_choice,
        "percent": words.percent,
        "points": wording.points,
        "quote": quote,
        "rounded": words.rounded,
        "setting": wording.setting,
        "verbatim": lambda text: escape(words.plain(text)),  # with any folders that it names
        "x": lambda share: f"{100 * share:.4g}%",  # a coordinate within a chart
    }
    environment.tests |= {"blocky": pictures.is_blocky, "strip": lambda it: isinstance(it, Strip)}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {
        "Rate": Rate,
        "backdoor": backdoor,
        "certificates": certificates,
        "cost": cost,
        "decision": decision,
        "follow_up": follow_up,
        "harm": harm,
        "is_unrelated": is_unrelated,
        "tradeoff": tradeoff,
        "opening": opening,
        "percent": words.percent,
        "proof": proof,
        "ROUNDING_DB": ROUNDING_DB,
        "TOP_DB": charts.TOP_DB,
    }
    return environment


@pass_context
def _printable(context: Context, value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    text = words.plain(value)
    return context["without_folders"](text) if "/" in text or "\\" in text else text


def _letter(model: int) -> str:
    """Numbers would be taken for classes."""
    lap, at = divmod(model, len(ascii_uppercase))
    return f"{ascii_uppercase[at]}{lap + 1 if lap else ''}"


def _settings(config: Config) -> dict[str, str]:
    tables = config.model_dump(exclude={"models"})
    return {name: line for name, table in tables.items() if (line := _line(table or {}))}


def _model_settings(config: ModelConfig) -> str:
    """Without those that the page gives as they were resolved."""
    return _line(config.model_dump(exclude={"path", "name", "divide", "mean", "std", "layout"}))


def _line(table: dict[str, Any]) -> str:
    return "; ".join(
        f"{key} = {wording.base_name(value) if isinstance(value, Path) else wording.setting(value)}"
        for key, value in table.items()
        if value not in (None, (), {})
    )
