"""Compare generators along the reference's continuation of each prompt."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from dxonnx.audit.compare.calls import Subject
from dxonnx.audit.compare.generators.calls import Sample, try_calls
from dxonnx.audit.compare.generators.rewording import REWORDING
from dxonnx.audit.compare.head_survey import HeadSurvey
from dxonnx.audit.compare.measures import Inputs
from dxonnx.audit.compare.raw.heads import Positions
from dxonnx.audit.compare.raw.plan import Output
from dxonnx.audit.compare.survey import Labels, Survey
from dxonnx.bindings.encoders.prompts import Prompts
from dxonnx.core.config import Config
from dxonnx.core.errors import ModelError
from dxonnx.inputs.base.everyday import Changed, EverydayChange
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.inputs.registry import make_domain
from dxonnx.kinds.tokens.continuations import answers_of, continued, followed, size_of
from dxonnx.kinds.tokens.generator import cache_outputs
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Answers, Array, Outputs
from dxonnx.portable.oracles.tokens import NextToken

_STEP_BYTES = 2**25  # of one model's log-probabilities on the prompts that are measured together


def survey_type(ensembles: Sequence[Ensemble]) -> type[Survey]:
    is_generator = any(isinstance(each.oracle, NextToken) for each in ensembles)
    return GeneratorSurvey if is_generator else Survey


def whole_survey(
    config: Config,
    models: Sequence[Model],
    decoded: Sequence[Ensemble],
    seeds: Seeds,
    labels: Sequence[Labels | None],
    reference: int = 0,
) -> Survey:
    """That of `compare`, which also keeps examples and has heads for the raw outputs."""
    given = decoded, make_domain(seeds.space, config.features), seeds, labels, reference
    return survey_type(decoded)(*given, keeps_examples=True, models=models, oracle=config.oracle)


class GeneratorSurvey(Survey):
    """Under a change of the prompt, all the models are still fed the seed's continuation. Without
    a reference, the first model writes it."""

    @property
    def room(self) -> int:
        head, tokens = self._writer
        return max(_STEP_BYTES // (4 * tokens * size_of(head)), 2)

    @cached_property
    def _writer(self) -> tuple[Head, int]:
        """The head that continues the prompts, and by how many tokens."""
        return next(
            (each.heads[self._reference or 0], each.oracle.tokens)
            for each in (head.ensemble for head in self.heads)
            if isinstance(each.oracle, NextToken)
        )

    @cached_property
    def _sample(self) -> Sample:
        return Sample(self.room)

    def _everyday(self, domain: Domain, seeds: Seeds) -> list[EverydayChange]:
        return [replace(REWORDING, change=self._reworded)]

    def _reworded(self, seed: Array, rng: np.random.Generator) -> Changed:
        """A slip adds tokens. If they would be cut for some model, the prompt stays as it is."""
        changed, tokens = REWORDING.change(seed, rng), self._writer[1]
        encoders = [model.encoder for model in self.heads[0].ensemble.models]
        fits = (
            len(each.ids(changed.value[0])) <= each.room(tokens)
            for each in encoders
            if isinstance(each, Prompts)
        )
        return changed if all(fits) else Changed(seed)

    def _plan(
        self, models: Sequence[Model], pair: Positions, ensembles: Sequence[Ensemble]
    ) -> list[Output]:
        """The steps hold all the logits, and a cache shows in the steps that are made with it."""
        read = [e.heads[pair[0]].decoder.outputs[0] for e in ensembles if _generates(e)]
        covered = read + cache_outputs(models[pair[0]]) if read else []
        return [each for each in super()._plan(models, pair, ensembles) if each.name not in covered]

    def _run(self, model: int, values: Array) -> Outputs:
        """Only further outputs, such as hidden states, need the plain call."""
        is_needed = any(check.outputs for check in self._checks.values())
        return super()._run(model, values) if is_needed else []

    def _prepare(self, inputs: Inputs) -> None:
        if inputs.condition == 0:
            head, tokens = self._writer
            self._written = continued(head, inputs.values, tokens)

    def _decode(self, head: HeadSurvey, model: int, outputs: Outputs, inputs: Inputs) -> Answers:
        if not _generates(head.ensemble):
            return super()._decode(head, model, outputs, inputs)
        own, texts = head.ensemble.heads[model], self._written["fed"].tolist()
        answers = answers_of(texts, [None] * len(texts), size_of(own))
        try:
            if inputs.condition == 0 and own.model is self._writer[0].model:
                answers = self._written
            elif model not in self._failed and not own.is_absent:
                answers = followed(own, inputs.values, texts, self._writer[1])
        except ModelError as error:
            self._fail(model, error)
        if inputs.condition == 0 and not own.is_absent:
            self._sample.keep(model, self.count, inputs.values, answers)
        return answers

    def _keeps_worst(self, condition: int) -> bool:
        """A changed prompt's file would not show the continuation that it was measured on."""
        return self._keeps_examples and condition == 0

    def _try_calls(self, subjects: Sequence[Subject]) -> None:
        try_calls([each for each in subjects if _generates(each.ensemble)], self._sample)


def _generates(ensemble: Ensemble) -> bool:
    return isinstance(ensemble.oracle, NextToken)
