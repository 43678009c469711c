import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.data import DIGITS, export_entry, lenets
from benchmarks.measuring import data_folder, domain_config, print_machine, print_table
from benchmarks.search.peers import apgd, exhaustive, foolbox_pgd
from benchmarks.search.rows import HEADINGS, Row, ours, peer, planned
from dxonnx.api.jobs import EXAMPLES
from dxonnx.backends.threads import limit_threads
from dxonnx.core.config import Config, load_config, validate_config
from dxonnx.search.strategies import random as chance

CONSTRAINTS = {
    "linf": "linf:eps=16",
    "occlusion": "occlusion:size=10x10,at=0x0",
    "light": "light:max=64",
    "blackout": "blackout:size=6x6,count=1",
}
Cells = Iterator[tuple[object, ...]]


def standard_workload(data: Path | None) -> Config:
    if data is None:
        return load_config(EXAMPLES / "demo.toml")
    return load_config(None, lenets(data), seeds={"path": data / DIGITS, "limit": 2000})


def digits(config: Config, name: str, notes: list[str]) -> Cells:
    def search(**settings: object) -> Row:
        return ours(planned(config, constraints=[CONSTRAINTS[name]], **settings))

    auto, shrunk = search(), search(shrink=True)
    yield auto.cells("`auto`")
    yield shrunk.cells("`auto`, shrinking")
    yield search(lambda2=0).cells("`auto`, no coverage term")
    yield search(strategy="deepxplore").cells("`deepxplore`")
    # Seeds leave as they are found, so the tries are raised until the evaluations match.
    effort = auto.evaluations / (len(config.models) * auto.seeds * chance.TRIES)
    while (random := search(strategy="random", effort=effort)).evaluations < auto.evaluations:
        effort = max(effort * auto.evaluations / random.evaluations, effort + 1 / chance.TRIES)
    yield random.cells("`random`, as many evaluations")

    plan = planned(config, constraints=[CONSTRAINTS[name]])
    if name == "linf":
        yield peer(plan, foolbox_pgd).cells("Foolbox `LinfPGD`")
    elif name != "occlusion":
        ceiling = peer(plan, exhaustive)
        yield ceiling.cells("exhaustive")
        if name == "light" and shrunk.sizes:
            close = sum(size <= ceiling.sizes[seed] + 1 for seed, size in shrunk.sizes.items())
            count = f"{close} of the {len(shrunk.sizes)} shrunk findings"
            notes.append(f"{count} are within one grey level of the true minimum.\n")


def beside_apgd(config: Config) -> Cells:
    """On 500 seeds, since the peer takes all its steps on every one."""
    config = config.model_copy(update={"seeds": config.seeds.model_copy(update={"limit": 500})})
    for effort in (1, 2):
        plan = planned(config, constraints=[CONSTRAINTS["linf"]], effort=effort)
        yield ours(plan).cells(f"`auto`, `--effort {effort}`")
    yield peer(plan, apgd).cells("torchattacks `APGD`")


def near_identical(data: Path) -> Cells:
    seeds = {"path": data / DIGITS, "limit": 500}
    for copy in ("quant_qdq", "fp16_keepio"):
        models = [export_entry(data, name) for name in ("torch_cnn_legacy_dynbatch", copy)]
        config = validate_config({"models": models, "seeds": seeds}, None)
        for spec in ("linf:eps=16", "linf:eps=102"):
            plain, shrunk = (
                ours(planned(config, constraints=[spec], shrink=on)) for on in (False, True)
            )
            found = f"{len(plain.sizes)} of {plain.seeds}"
            seconds = (f"{row.cost.seconds:.1f}" for row in (plain, shrunk))
            yield f"`{copy}.onnx`", f"`{spec}`", found, *seconds


def photos(data: Path) -> Cells:
    """Foolbox takes 40 steps whatever happens, so both get only the first few photos."""
    config = load_config(domain_config("imagenet", data), seeds={"limit": 8})
    plan = planned(config)
    yield ours(plan).cells("`auto`")
    yield peer(plan, foolbox_pgd).cells("Foolbox `LinfPGD`")


def main() -> None:
    data, tables = data_folder(), [*CONSTRAINTS, "apgd", "near-identical", "imagenet"]
    if unknown := set(sys.argv[1:]) - set(tables):
        sys.exit(f"no table {unknown.pop()!r}; choose from {', '.join(tables)}")
    limit_threads(1)
    print_machine()
    for name in sys.argv[1:] or tables:
        print(f"### {CONSTRAINTS.get(name, name)}\n")
        if name in CONSTRAINTS:
            notes: list[str] = []
            print_table(HEADINGS, digits(standard_workload(data), name, notes))
            print(*notes, end="\n" * len(notes))
        elif name == "apgd":
            print_table(HEADINGS, beside_apgd(standard_workload(data)))
        elif data is None:
            print("Left out: it needs the reference data, and DXONNX_DATA is not set.\n")
        elif name == "imagenet":
            print_table(HEADINGS, photos(data))
        else:
            headings = "Copy", "Constraint", "Findings", "CPU seconds", "With shrinking"
            print_table(headings, near_identical(data))


main()
