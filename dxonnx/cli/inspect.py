"""`dxonnx inspect`."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from dxonnx.cli import options as o
from dxonnx.cli.terminal import out, print_json, text
from dxonnx.core.config.toml_text import toml_value
from dxonnx.core.errors import ConfigError, DxonnxError, ModelError

if TYPE_CHECKING:
    from dxonnx.setup.inspection import Inspection, Port

_LAYERS_SHOWN, _ITEMS_SHOWN = 24, 4
_BATCHING = {
    "native": "yes",
    "rewritten": "yes, after rewriting the graph",
    "vmap": "through vmap",
    "loop": "no",
}


def inspect(
    models: o.Models = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A config file with the models' settings.")
    ] = None,
    gradient: Annotated[
        bool,
        o.option("Build the gradient and check it, as --json does.", None, None, "--gradient"),
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Describe models: inputs, output, layers, batching and gradient. Needs no seeds."""
    from dxonnx.core.config import load_config
    from dxonnx.model.names import model_names
    from dxonnx.model.stated_files import with_graph
    from dxonnx.setup.inspection import inspect_model

    entries = list(map(with_graph, load_config(config, models or ()).models))
    if not entries:
        raise ConfigError("no models: name ONNX files, or give a --config with [[models]]")
    inspections, failures = [], []
    for entry, name in zip(entries, model_names(entries), strict=True):
        try:
            inspections.append(inspect_model(entry, name, quick=not (gradient or as_json)))
        except DxonnxError as error:  # one bad file should not hide the others
            failures.append(str(error))
            continue
        if not as_json:
            _show(inspections[-1])
    if as_json and inspections:
        print_json({"models": list(map(dataclasses.asdict, inspections))})
    if failures:
        raise ModelError("\n".join(failures))


def _show(model: "Inspection") -> None:
    table = Table.grid(padding=(0, 2), pad_edge=True)
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in _rows(model):
        is_warning = label == "Warning" or value == model.no_oracle_reason
        table.add_row(label, text(value, "yellow" if is_warning else ""))
    out.print(text(model.name, "bold"), table, "", sep="")


def _rows(model: "Inspection") -> Iterator[tuple[str, str]]:
    yield "File", model.path
    yield "Producer", model.producer or "not stated"
    if model.opsets:
        yield "Opset", ", ".join(f"{domain} {number}" for domain, number in model.opsets.items())
    yield from (("Input", _port(port)) for port in model.inputs)
    if model.tokenizer:
        yield "Tokenizer", model.tokenizer
    by_source: dict[str, list[str]] = {}
    for setting in model.settings:
        by_source.setdefault(setting.source, []).append(f"{setting.key} = {_value(setting.value)}")
    for source, settings in by_source.items():
        yield "Settings", f"from {source}: {', '.join(settings)}"
    if model.layout:
        yield "Layout", model.layout + ("" if model.has_batch_axis else ", no batch axis")
    if model.precision:
        yield "Precision", str(model.precision)
    yield from (("Output", _port(port)) for port in model.outputs)
    if model.no_oracle_reason:
        yield "Oracle", model.no_oracle_reason
    elif model.output:
        yield "Scores", _scores(model)
        for head, kind in model.oracles.items():
            yield (
                "Oracle",
                f"{kind}, for {head}" if model.outputs[1:] and not model.family else kind,
            )
        yield from (("Note", note) for note in model.oracle_notes)
    if model.output:
        yield "Layers", _layers(model)
        reason = f": {model.no_batching_reason}" if model.no_batching_reason else ""
        yield "Batches", _BATCHING[model.batching] + reason
    if model.gradient is None:
        yield "Gradient", "not checked; each operator has a converter. --gradient checks it"
    elif model.gradient_batching:
        yield "Gradient", f"yes; largest difference from its runtime: {model.parity:.1g}"
        yield "", f"batches in torch: {_BATCHING[model.gradient_batching]}"
    else:
        yield "Gradient", f"no: {model.no_gradient_reason}"
    yield from (("Warning", warning) for warning in model.warnings)


def _value(value: Any) -> str:
    """As a config file has it, with a long list cut short."""
    if isinstance(value, list) and len(value) > _ITEMS_SHOWN:
        return f"{toml_value(value[:_ITEMS_SHOWN])[:-1]}, ... {len(value):,} in all]"
    return toml_value(value)


def _port(port: "Port") -> str:
    sides = ", ".join(str(side or "?") for side in port.shape or ())
    return f"{port.name}: {port.type}" + ("" if port.shape is None else f" [{sides}]")


def _scores(model: "Inspection") -> str:
    if model.family:
        from dxonnx.kinds.boxes.families import FAMILIES

        plural = "" if model.output_size == 1 else "es"
        classes = f" in {model.output_size} class{plural}" if model.output_size else ""
        parts = f", each with {model.description}" if model.description else ""
        return f"boxes{classes}{parts}, as from {FAMILIES[model.family].title} ({model.family})"
    if model.description:
        return model.description
    if model.output_kind == "label":
        kind = f"a label for one of {model.output_size} classes"
    elif model.output_kind == "embedding":
        kind = f"an embedding of {model.output_size} numbers"
    elif model.output_kind == "flags":
        kind = f"0 or 1 for each of {model.output_size} labels"
    elif model.output_size == 1:
        kind = "one probability" if model.output_kind == "sigmoid" else "one logit or value"
    else:
        names = {"sigmoid": "probabilities from sigmoids", "logits": "logits or values"}
        kind = f"{model.output_size} {names.get(str(model.output_kind), model.output_kind)}"
    return kind.replace("_", "-") + (f", from {model.output}" if model.outputs[1:] else "")


def _layers(model: "Inspection") -> str:
    if not model.layers:
        return "none, so it has no neuron coverage"
    sizes = [f"{layer.name}:{layer.neurons}" for layer in model.layers]
    if len(sizes) > _LAYERS_SHOWN:
        half = _LAYERS_SHOWN // 2
        sizes[half:-half] = ["... (--json lists all) ..."]
    ahead = f" ahead of {model.output}" if model.outputs[1:] and model.no_oracle_reason else ""
    return f"{len(model.layers)}{ahead}, with {model.neurons:,} neurons: {' '.join(sizes)}"
