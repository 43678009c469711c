"""The whole job: choose cures on some seeds, and write the file if it passes on the others."""

import math
from pathlib import Path

import numpy as np

from dxonnx.audit.compare.candidates import reference_entry
from dxonnx.audit.compare.generators.survey import whole_survey
from dxonnx.audit.compare.limits import Limits
from dxonnx.audit.compare.pipeline import labels_by_head, no_labels
from dxonnx.backends.onnx.backend import onnx_file
from dxonnx.core.config import Config
from dxonnx.core.destinations import check_new_file, draft_of, publish
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.core.progress import Listener, Progress
from dxonnx.inputs.registry import everyday_changes, make_domain
from dxonnx.model.stated_files import share_files
from dxonnx.setup.pairing import assemble_pairs
from dxonnx.setup.subjects import Subjects
from dxonnx.tools.blame.measure import shared_outputs
from dxonnx.tools.blame.reading import read_pair
from dxonnx.tools.blame.run import divide_on, unrelated
from dxonnx.tools.blame.writing import check_weights_file, save, size_of
from dxonnx.tools.mend.answers import standing_in
from dxonnx.tools.mend.builder import Builder
from dxonnx.tools.mend.cures import Cure, Plan
from dxonnx.tools.mend.judging import Verdicts, in_place_of, judge
from dxonnx.tools.mend.result import Judged, Mend, Outcome
from dxonnx.tools.mend.sample import INPUTS_PER_SEED, Sample
from dxonnx.tools.mend.search import Search, Trial
from dxonnx.tools.mend.seeds import MOST_CHOSEN, spare_seeds, split
from dxonnx.tools.mend.settings import changes, settings

# A run's work is counted in the bytes of tensors that it makes or reads, which unlike its time is
# the same on every machine. A trial gets about a second's worth, and taking back half a minute's.
_WORK_PER_TRIAL, _WORK_TO_TAKE_BACK = 2**32, 2**37
_USUAL_CHOSEN = 12  # seeds, even for the largest model
_FEWEST_TRIALS, _MOST_TRIALS = 8, 200
_MOST_JUDGED = 4  # each further look at the held-out seeds makes a pass by chance likelier
_RETRY = 0.5  # of the drift of a file that failed, at which the next one aims
_MUCH_SLOWER = 1.5  # times; well beyond what two timings of one file differ by
_NOTHING: Plan = frozenset()


def mend(config: Config, out: Path, limits: Limits, listener: Listener) -> Mend:
    """`config` has the reference and the candidate."""
    if len(config.models) != 2:
        raise ConfigError(
            f"mend takes two models, a reference and a candidate, not {len(config.models)}"
        )
    check_new_file(out)
    if out.suffix.lower() != ".onnx":
        raise ConfigError(f"{out}: --out names the mended file, so it must end in .onnx")
    if reference_entry(config):
        config = config.model_copy(update={"models": config.models[::-1]})
    listener.progress(Progress("Loading models"))
    subjects = Subjects.open(config)
    for file in subjects.files:
        onnx_file(file, "mend")
    check_weights_file(out, subjects.model_bytes, "--out")
    return _Job(subjects, out, limits, listener).run()


class _Job:
    def __init__(self, subjects: Subjects, out: Path, limits: Limits, listener: Listener) -> None:
        self._config, self._out = subjects.config, out
        self._limits, self._listener = limits, listener
        config, seeds, spare = subjects.config, subjects.seeds, spare_seeds(subjects, limits)
        domain = make_domain(seeds.space, config.features)
        if not (everyday_changes(domain, seeds) or limits.given()):
            raise ConfigError(
                f"{seeds.path}: no everyday changes are known for these inputs, so no copy can be "
                "called close. Set a limit of your own, such as --max-drift."
            )
        self._reference, self._candidate = models = subjects.load_models()
        notes = subjects.notes(models)
        self._decoded = decoded = assemble_pairs(config, models, 0, seeds.labels, notes)
        labels = labels_by_head(subjects, decoded, 0)
        if limits.accuracy_drop is not None and not any(each is not None for each in labels):
            raise no_labels()
        for note in dict.fromkeys([*notes, *seeds.notes]):
            listener.note(note)
        self._graphs = read_pair(*models)
        work = INPUTS_PER_SEED * (models[0].network.bytes_per_input + models[0].file.cost)
        wanted = int(np.clip(_WORK_PER_TRIAL // work, _USUAL_CHOSEN, MOST_CHOSEN))
        self._split = chosen, _, held_out = split(subjects, min(spare, wanted))
        budget = _WORK_TO_TAKE_BACK // (work * len(chosen.values))
        self._budget = int(np.clip(budget, _FEWEST_TRIALS, _MOST_TRIALS))
        listener.progress(Progress("Measuring the candidate"))
        survey = whole_survey(config, models, decoded, seeds, labels)
        heads = [head for head in survey.heads if not (head.is_second and limits.given())]
        self._sample = Sample(heads, chosen, survey.changes, limits, held_out)
        self._first: Verdicts | None = None  # which has the candidate
        self._judged: dict[Plan, Judged] = {}
        self._trials, self._earlier_trials, self._may_stay = 0, 0, False

    def run(self) -> Mend:
        untreated = self._sample.forecast(self._candidate)
        self._listener.progress(Progress("Matching parts"))
        worst_first = self._split.chosen.values[np.argsort(-untreated.by_seed, kind="stable")]
        division, overflow = divide_on(*self._graphs, worst_first, self._shared_outputs())
        is_sound = untreated.likely <= 1 and not overflow
        if is_sound and self._passes(None, _NOTHING):
            return self._result(None, _NOTHING)
        if not division.is_related:
            raise unrelated(division)
        self._listener.progress(Progress("Calibrating"))
        builder = Builder(division, self._sample.inputs, overflow)
        search = Search(
            builder.treatments,
            builder.required,
            lambda plan, most: self._try(builder, plan, most),
            Trial(untreated.score, untreated.likely, untreated.drift, self._candidate.file.cost),
            self._budget,
        )
        self._may_stay = untreated.likely < math.inf and not overflow
        while len(self._judged) < _MOST_JUDGED:
            for failed in self._judged:
                search.aim_below(_RETRY * search.trial(failed).drift)
            self._earlier_trials = self._trials
            plan = search.find()
            if builder.is_reference(plan) or plan in self._judged:
                plan = search.nearest(lambda each: not builder.is_reference(each))
            if plan in self._judged:
                break
            if self._passes(builder, plan):
                return self._result(builder, plan)
            if self._is_sound() and self._passes(None, _NOTHING):
                return self._result(None, _NOTHING)
        return self._result(builder, min(self._judged, key=lambda p: _distance(self._judged[p])))

    def _is_sound(self) -> bool:
        """Whether the candidate has passed after all, and harms none of the chosen seeds."""
        return self._may_stay and self._first is not None and self._first.files[0].ok

    def _shared_outputs(self) -> dict[str, str]:
        """The reference's output for each of the candidate's that means the same."""
        ours, theirs = self._reference.network.outputs, self._candidate.network.outputs
        decoded = {name for each in self._decoded for name in each.heads[1].decoder.outputs}
        raw = {name: name for name in theirs if name in ours}
        if len(ours) == len(theirs) == 1:
            raw = {theirs[0]: ours[0]}
        return {a: b for a, b in raw.items() if a not in decoded} | shared_outputs(self._decoded)

    def _try(self, builder: Builder, plan: Plan, most: float) -> Trial:
        self._trials += 1
        done = self._trials - self._earlier_trials
        most_trials = len(Cure) + min(self._budget, 2 * len(builder.treatments))
        self._listener.progress(Progress("Trying cures", done, max(most_trials, done)))
        try:
            proto = builder.build(plan)
            size = size_of(proto)
            model = standing_in(self._candidate, builder.division.candidate.open(proto))
            forecast = self._sample.forecast(model, most)
        except ModelError:  # a cure that this graph cannot take
            return Trial(math.inf, math.inf, math.inf, 0)
        return Trial(forecast.score, forecast.likely, forecast.drift, size, forecast.is_whole)

    def _passes(self, builder: Builder | None, plan: Plan) -> bool:
        """Judges the file itself, and puts it in place if it passes."""
        candidate, source = self._candidate, self._candidate.file.path
        proto = (
            builder.build(plan) if builder and plan else onnx_file(candidate.file, "mend").proto()
        )
        with draft_of(self._out) as draft:
            save(proto, draft, source)
            del proto
            entries = [self._reference.config, in_place_of(candidate, draft)]
            if plan and self._first is None:
                entries.insert(1, candidate.config)
            spent = self._split.spent
            verdicts = judge(self._config, entries, self._limits, spent, self._listener)
            self._first = self._first or verdicts
            self._judged[plan] = verdicts.files[-1]
            if is_kept := verdicts.files[-1].ok and not (plan and self._is_sound()):
                publish(draft, self._out)
        return is_kept

    def _result(self, builder: Builder | None, plan: Plan) -> Mend:
        assert self._first is not None
        summary, before, after = self._first.summary, self._first.files[0], self._judged[plan]
        outcome: Outcome = "failed" if not after.ok else "mended" if plan else "unchanged"
        return Mend(
            ok=after.ok,
            outcome=outcome,
            out=str(self._out) if after.ok else None,
            reference=self._reference.name,
            candidate=self._candidate.name,
            reference_cost=summary["reference_cost"],
            before=before,
            after=after,
            changes=changes(builder, plan) if builder else [],
            settings=settings(builder, plan) if builder and after.ok else None,
            chosen_on=len(self._split.chosen.values),
            judged_on=summary["seeds"],
            trials=self._trials,
            judged=len(self._judged),
            timed_on=summary["timed_on"],
            notes=self._notes(builder, plan, before) if after.ok else [],
        )

    def _notes(self, builder: Builder | None, plan: Plan, before: Judged) -> list[str]:
        notes, source = [], self._candidate.file.path
        if builder and builder.required:
            notes.append(
                "The candidate overflows float16. That is cured even where this CPU hides it, "
                "since hardware that computes in float16 would not."
            )
        elif plan and before.ok:
            notes.append("The candidate passes on the held-out seeds, but did badly on the others.")
        times = before.milliseconds, self._judged[plan].milliseconds
        if plan and times[0] and times[1] and times[1] > _MUCH_SLOWER * times[0]:
            notes.append(
                f"{self._out} takes {times[1] / times[0]:.1f} times as long as the candidate on "
                "this CPU. Time it where it will run."
            )
        stated = set((self._candidate.config.sources or {}).values())
        if not share_files(source, self._out) and any(each.endswith(".json") for each in stated):
            notes.append(
                f"The files beside {source} say how it is fed. Copy them beside {self._out} too."
            )
        return notes


def _distance(judged: Judged) -> float:
    return math.inf if judged.drift is None or judged.verdict == "broken" else judged.drift
