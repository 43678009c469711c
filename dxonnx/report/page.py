"""report.html: hands a run's figures to the templates, with escaping on."""

from functools import cache
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dxonnx import words
from dxonnx.analysis.layers import ROUNDING_DB
from dxonnx.audit.counts import seeks_findings
from dxonnx.config import Config, ModelConfig
from dxonnx.report import charts, wording
from dxonnx.report.gallery import gallery
from dxonnx.report.rates import Rate, clearly_more
from dxonnx.report.tally import Tally
from dxonnx.report.views import Strip, pictures
from dxonnx.run_folder import RunFolder


def render_page(folder: RunFolder, tally: Tally) -> str:
    manifest, counts = folder.manifest, tally.counts()
    top = charts.ceiling(counts.constraints)
    models = range(len(manifest.models))
    return (
        _environment()
        .get_template("report.html")
        .render(
            run=manifest,
            config=folder.config,
            tally=tally,
            seeking=seeks_findings(manifest),
            counts=counts,
            names=tally.names,
            by_dissent=sorted(models, key=lambda model: -tally.dissents(model)),
            cards=gallery(folder, tally),
            curve_top=top,
            curves=[
                charts.curve(each, tally.entries[each.constraint, each.head], top)
                for each in counts.constraints
                if each.findings
            ],
            settings=_settings(folder.config),
        )
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("dxonnx.report"),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "aspect": pictures.aspect,
        "base_name": wording.base_name,
        "brief": words.brief,
        "counted": words.counted,
        "data_uri": lambda image: Markup(pictures.data_uri(image)),  # only base64 that we made
        "kind_of_change": wording.kind_of_change,
        "letter": _letter,
        "likeness": charts.likeness,
        "model_settings": _model_settings,
        "moment": wording.moment,
        "n": "{:,}".format,
        "number": words.number,
        "oracle_choice": wording.oracle_choice,
        "percent": words.percent,
        "setting": wording.setting,
        "steepest_fall": charts.steepest_fall,
        "x": lambda share: f"{100 * share:.4g}%",  # a coordinate within a chart
    }
    environment.tests |= {"blocky": pictures.is_blocky, "strip": lambda it: isinstance(it, Strip)}
    environment.globals |= {
        "Rate": Rate,
        "clearly_more": clearly_more,
        "ROUNDING_DB": ROUNDING_DB,
        "TOP_DB": charts.TOP_DB,
    }
    return environment


def _printable(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return words.plain(str(value)) if is_text else value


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
