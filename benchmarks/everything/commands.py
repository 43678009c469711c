"""Each command, as typed and as called. They run in a folder that holds `case.toml`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    typed: str  # {model}, {other} and {seeds} stand for the case's files, and {name} for a model
    called: str | None = None  # where the Python API has it
    needs_run: bool = False  # reads the folder `audit`
    in_release: bool = True
    has_sizes: bool = True


_GIVEN, _KEYS = "--config case.toml --out out", "config='case.toml', out='out'"

COMMANDS = {
    "inspect": Command("inspect --config one.toml", has_sizes=False),
    "init": Command("init {model} {other} --seeds {seeds} --out out", has_sizes=False),
    "compare": Command(f"compare {_GIVEN}", f"compare({_KEYS})"),
    "run": Command(f"run {_GIVEN}", f"run({_KEYS})"),
    "verify": Command("verify audit", "verify('audit')", needs_run=True),
    "report": Command("report audit", needs_run=True),
    "share": Command(
        "share audit --for {name} --out out.zip",
        "share('audit', '{name}', out='out.zip')",
        needs_run=True,
        in_release=False,
    ),
    "retrain": Command(
        "retrain audit --model {name} --train {seeds} --out out.onnx",
        "retrain('audit', model='{name}', train='{seeds}', out='out.onnx')",
        needs_run=True,
    ),
    "trace": Command("trace audit --suspect {name} --train {seeds} --out out", None, True),
    "coverage": Command("coverage --config case.toml", "measure_coverage(config='case.toml')"),
    "blame": Command("blame --config case.toml", "blame(config='case.toml')"),
    "backdoor": Command(f"backdoor {_GIVEN}", f"backdoor({_KEYS})"),
    "mend": Command(
        f"mend {_GIVEN}.onnx", "mend(config='case.toml', out='out.onnx')", in_release=False
    ),
    "record": Command(
        f"record {_GIVEN}.npz", "record(config='case.toml', out='out.npz')", in_release=False
    ),
    "prove": Command(
        "prove --config one.toml --constraint linf:eps=1 --out out",
        "prove(config='one.toml', constraints='linf:eps=1', out='out')",
        in_release=False,
    ),
    "certify": Command(
        "certify --config one.toml --sigma 64 --out out",
        "certify(config='one.toml', sigma=64, out='out')",
        in_release=False,
    ),
    "export": Command(
        "export {model} --input 1x3x224x224 --out out.onnx",
        "export('{model}', inputs='1x3x224x224', out='out.onnx')",
        has_sizes=False,
    ),
    "demo": Command("demo --out out", has_sizes=False),
}
