"""Count the votes behind a folder's certificates again, from its saved seeds."""

import math
from collections.abc import Sequence

from dxonnx.audit.certificates.voting import Voter
from dxonnx.core.config import Device
from dxonnx.core.errors import ModelError, RunFolderError, SeedError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.findings import Check
from dxonnx.store.certificates import Certificate, Vote
from dxonnx.store.locate import Located
from dxonnx.store.reader import RunFolder
from dxonnx.store.replay import reload_ensembles


def check_certificates(
    folder: RunFolder, models: Sequence[Located], device: Device, listener: Listener
) -> list[Check]:
    """With the same noise, so a certificate holds only if its votes bear out all of it."""
    settings = folder.manifest.certification
    if settings is None:
        return []
    if not models[0].original:
        raise ModelError(
            f"{models[0].file.path}: is not the file that was certified, and certificates do not "
            "carry over. Run dxonnx certify on it"
        )
    (ensemble, *_) = reload_ensembles(folder, models, device)
    if ensemble.oracle.reads != "classes":
        raise RunFolderError(f"{folder.path}: damaged (it has certificates, but no classifier)")
    voter, checks = Voter(ensemble, settings, folder.config.search.random_seed), list[Check]()
    claims = [
        each
        for each in settings.certificates
        if each.chosen is not None or (each.laplace and each.laplace.chosen is not None)
    ]

    def show() -> None:
        listener.progress(Progress("Verifying", voter.calls, len(claims) * voter.calls_per_seed))

    for claim in claims:
        try:
            if claim.file is None:
                raise SeedError("its seed is not saved")
            problem = _problem(claim, voter.certify(claim.seed, folder.input(claim.file), show))
            outcome = "not reproduced" if problem else "holds"
        except SeedError as error:
            problem, outcome = str(error), "not checkable"
        checks.append(
            Check(
                kind="certificate",
                seed=claim.seed,
                constraint=f"sigma={settings.sigma:g}",
                file=claim.file or f"seed {claim.seed}",
                status="failed" if problem else "held",
                outcome=outcome,
                held={ensemble.models[0].provider: not problem},
                score_difference=None,
                problem=problem,
            )
        )
    return checks


def _problem(claim: Certificate, now: Certificate) -> str | None:
    for then, again in ((claim, now), (claim.laplace, now.laplace or Vote())):
        if then is None or then.chosen is None:
            continue
        if again.chosen != then.chosen:
            return again.reason or f"the votes are for class {again.chosen}, not {then.chosen}"
        if _exceeds(then.radius, again.radius):
            return f"the votes give a radius of {again.radius:.6g}, not {then.radius:.6g}"
    if _exceeds(claim.pixeldp_radius, now.pixeldp_radius):
        return f"the votes give PixelDP a radius of only {now.pixeldp_radius:.6g}"
    return None


def _exceeds(claimed: float, found: float) -> bool:
    return claimed > found and not math.isclose(claimed, found)
