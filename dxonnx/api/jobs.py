"""Whole jobs that the command line and the Python API share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dxonnx.audit.compare.limits import Limits
from dxonnx.audit.compare.pipeline import run_comparison
from dxonnx.audit.compare.summary import comparison_summary
from dxonnx.audit.gate import passes
from dxonnx.audit.settle import settled
from dxonnx.core.config import Config
from dxonnx.core.progress import Listener, Progress
from dxonnx.report import write_report
from dxonnx.report.backdoor import summary as backdoor_summary
from dxonnx.report.certificates import summary as certification_summary
from dxonnx.report.junit_limits import write_limits
from dxonnx.report.proof import summary as proof_summary
from dxonnx.store.reader import RunFolder

if TYPE_CHECKING:
    from dxonnx.tools.certify.pipeline import Request

EXAMPLES = Path(__file__).parent.parent / "examples"


def audit(config: Config, out: Path, listener: Listener, **options: Any) -> RunFolder:
    """The `options` are those of `run_audit`."""
    from dxonnx.audit.run import run_audit  # which loads the search

    return _with_report(run_audit(config, out, listener, **options), listener)


def compare(
    config: Config, out: Path, limits: Limits, junit: Path | None, listener: Listener
) -> RunFolder:
    folder = _with_report(run_comparison(config, out, limits, listener), listener)
    if junit:
        write_limits(folder.manifest, junit)
    return folder


def backdoor(config: Config, out: Path, size: str | None, listener: Listener) -> RunFolder:
    from dxonnx.tools.backdoor.pipeline import run_backdoor  # which loads the search

    return _with_report(run_backdoor(config, out, size, listener), listener)


def prove(
    config: Config, out: Path, seed_time: float, vnnlib: bool, listener: Listener
) -> RunFolder:
    from dxonnx.tools.prove.pipeline import run_proof  # which loads SciPy

    return _with_report(run_proof(config, out, seed_time, vnnlib, listener), listener)


def certify(config: Config, out: Path, request: "Request", listener: Listener) -> RunFolder:
    from dxonnx.tools.certify.pipeline import run_certification  # which no other job needs

    return _with_report(run_certification(config, out, request, listener), listener)


def _with_report(folder: RunFolder, listener: Listener) -> RunFolder:
    listener.progress(Progress("Writing the report"))
    write_report(folder)
    return folder


def summary(folder: RunFolder) -> dict[str, Any]:
    """The outcome of a run, as `--json` prints it."""
    if folder.manifest.command == "compare":
        return comparison_summary(folder)
    if folder.manifest.backdoor:
        return backdoor_summary(folder, folder.manifest.backdoor)
    if folder.manifest.proof:
        return proof_summary(folder, folder.manifest.proof)
    if folder.manifest.certification:
        return certification_summary(folder, folder.manifest.certification)
    manifest = settled(folder).model_dump(mode="json")
    models = [
        {key: entry[key] for key in ("name", "sha256", "provider", "no_gradient_reason")}
        | {"coverage": {key: coverage[key] for key in ("before", "after", "total")}}
        for entry, coverage in zip(manifest["models"], manifest["coverage"], strict=True)
    ]
    shared = ("stop_reason", "provider", "counts", "validation", "search_seconds", "warnings")
    head = {"ok": passes(folder), "out": str(folder.path), "rate": folder.manifest.counts.rate}
    return (
        head
        | {"models": models, "comparison": manifest["comparison"]}
        | {key: manifest[key] for key in shared}
    )
