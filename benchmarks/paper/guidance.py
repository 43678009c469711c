"""What the coverage term of the objective buys, and what it costs."""

import numpy as np

from benchmarks.paper.coverage import covered
from benchmarks.paper.tables import Results
from benchmarks.paper.trial import Trial, inputs_of
from dxonnx.core.records.findings import Finding

_SEEDS = 400
_LAMBDAS = (0, 0.1, 1)
_CONSTRAINTS = {"LeNets": ["occlusion", "linf"], "PDF models": ["features"]}


def measure(trial: Trial, results: Results) -> None:
    for domain, tables in trial.domains(_SEEDS).items():
        models = trial.ensemble(tables).models
        for lambda2 in _LAMBDAS:
            run = trial.audit(tables, constraints=_CONSTRAINTS[domain], lambda2=lambda2)
            findings = list(run.records(Finding))
            inputs, threshold = inputs_of(run, findings), run.config.coverage.threshold
            pairs = {
                (finding.seed_predictions[0], prediction)
                for finding in findings
                for prediction in finding.predictions
                if prediction != finding.seed_predictions[0]
            }
            figures = {
                "Findings": len(findings),
                "Neurons covered by them": sum(
                    np.count_nonzero(covered(model, inputs, threshold).any(0)) for model in models
                ),
                "Neurons beyond the seeds'": sum(
                    each.after - each.before for each in run.manifest.coverage
                ),
                "Class pairs": len(pairs),
                "Evaluations per seed": run.manifest.counts.evaluations / _SEEDS,
            }
            results.add(domain, f"lambda2 = {lambda2}", figures)
