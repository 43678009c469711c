"""The bundle's report.html. It is drawn from the cases alone, so it can show no more than they."""

from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dxonnx.core.records.findings import Finding
from dxonnx.core.shell import quote
from dxonnx.core.words import counted, percent, plain
from dxonnx.inputs.base import pictures
from dxonnx.inputs.base.exhibits import Exhibit, Figure, Passage, Span, Strip
from dxonnx.inputs.registry import input_view
from dxonnx.kinds.registry import answer_view, make_oracle, presenter_for
from dxonnx.portable.arrays import Array, Json
from dxonnx.store.reader import RunFolder
from dxonnx.tools.share.cases import Case

ILLUSTRATED = 100  # findings; it bounds the page's size, and the rest link to their files


@dataclass
class _Evidence:
    """What views are given: a finding as if the model had been tested alone."""

    finding: Finding
    names: list[str]
    decoder: Json
    value: Array
    seed: Array
    answers: dict[str, Array]


def exhibits(folder: RunFolder, at: int, case: Case, class_names: list[str]) -> list[Exhibit]:
    inputs, head = input_view(folder.space), folder.manifest.head(case.head)
    if case.seed is None:
        if picture := inputs.canvas(case.value):
            return [Strip([Figure(picture, "input")])]
        return [Passage([[Span(text)]])] if (text := inputs.excerpt(case.value)) else []
    finding = Finding(
        seed=0,
        constraint="",
        file="",
        predictions=[] if case.prediction is None else [case.prediction],
        change=case.change,
        columns=case.moves,
        objects=case.objects,
        outputs=case.outputs,
        motion=case.motion,
    )
    answers = {role: own[None] for role, own in case.answers.items()}
    name = folder.manifest.models[at].name
    evidence = _Evidence(finding, [name], head.decoders[at], case.value, case.seed, answers)
    presenter = presenter_for(make_oracle(head.rule), class_names)
    view = answer_view(presenter, inputs)
    return [*inputs.exhibits(evidence), *view.exhibits(evidence)]


def render(
    bundle: Json, findings: list[list[tuple[Json, list[Exhibit]]]], legend: object, natural: int
) -> str:
    """The last `natural` findings are unchanged seeds."""
    environment = Environment(
        loader=PackageLoader("dxonnx.tools.share"),
        autoescape=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "percent": percent, "quote": quote}
    environment.filters["data_uri"] = lambda picture: Markup(pictures.data_uri(picture))
    environment.tests |= {"blocky": pictures.is_blocky, "strip": lambda it: isinstance(it, Strip)}
    template = environment.get_template("bundle.html")
    return template.render(bundle=bundle, findings=findings, legend=legend, natural=natural)
