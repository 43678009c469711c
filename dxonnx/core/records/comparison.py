"""How far apart the models are without any search: the `comparison` in `run.json`."""

from typing import Literal, NamedTuple, get_args

from pydantic import ConfigDict, Field

from dxonnx.core.records.findings import Continuation, DisputedObject, Prediction, Stored, if_used
from dxonnx.portable.arrays import Label

Verdict = Literal["same", "close", "unsure", "differs", "broken"]  # from best to worst
PASSES: tuple[Verdict, ...] = ("same", "close")
UNCHANGED = "unchanged"  # the name of the condition in which the seeds are as they are
UNLOADED = "It cannot be loaded"  # how the `fault` of such a candidate starts
_SAME_SPEED = 1.1  # two sessions of one file can differ in time by nearly this factor


class Finite(Stored):
    model_config = ConfigDict(allow_inf_nan=False)


class Estimate(Finite):
    """A mean over seeds, with a 95% interval that treats the seed as the unit."""

    value: float
    low: float
    high: float


class Drift(Finite):
    """A mean drift, with a 95% interval that allows for rare harm which no seed has shown."""

    value: float
    low: float
    high: float | None  # `None` where a drift can be of any size, so that no sample bounds it


class Accuracy(Finite):
    """On the labelled seeds. NaN counts as a wrong answer."""

    seeds: int
    reference: float
    candidate: float
    drop: Estimate  # reference less candidate, paired by seed


class Measures(Finite):
    """The candidate against the reference, on some inputs."""

    seeds: int
    drift: Drift | None  # `None` if no seed has answers that can be compared
    flips: Estimate | None  # the share on which the oracle says that they differ, or one gives NaN
    flipped: int  # the same, as a count
    nonfinite: int  # seeds on which the candidate gives NaN or infinity
    reference_nonfinite: int = 0  # and those on which the reference does
    accuracy: Accuracy | None = None


class Condition(Measures):
    """The seeds as they are, under one everyday change, or in another way of calling."""

    name: str
    summary: str  # the change in a few words
    is_call: bool = False  # a way of calling the models, such as in a batch, on unchanged seeds
    is_idle: bool = False  # that way changed nothing on a sample, so `UNCHANGED` stands for it
    own_drift: Estimate | None = None  # of the reference, from its answer on the unchanged seed
    own_flips: Estimate | None = None

    @property
    def is_limited(self) -> bool:
        """Whether the user's limits apply to it."""
        return not self.is_idle if self.is_call else self.name == UNCHANGED


class Slice(Measures):
    """Some of the unchanged seeds, such as those of one class or with one value in a column."""

    name: str
    stands_out: bool = False  # it fares worse than the other seeds, by more than chance


class Detection(Finite):
    """One of a detector's boxes on a worst seed."""

    label: int
    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in the input's pixels
    score: float
    other_score: float  # the other model's best for any box like it
    is_object: bool  # its score is over the threshold
    is_alone: bool  # it is an object that the other model does not report


class WorstSeed(Finite):
    """An input on which the two models are furthest apart."""

    seed: int = Field(ge=0)
    seed_name: str | None = None
    condition: str
    file: str  # the input that the models saw, which is the seed under that condition
    drift: float
    flipped: bool
    predictions: tuple[Prediction, Prediction]  # the reference's and the candidate's
    confidences: tuple[float, float] | None = None
    label: Label | None = None
    continuations: list[Continuation] | None = if_used()  # of both, if they are generators
    words: list[list[str]] | None = if_used()  # of both, if their predictions are tags
    detections: tuple[list[Detection], list[Detection]] | None = if_used()
    objects: list[DisputedObject] | None = if_used()  # those of them that make it a flip


class Cause(Stored):
    """A plain reason for the difference, such as classes in another order."""

    kind: str  # "class order", "softmax twice", "preprocessing", ...
    text: str  # whole sentences, with the fix
    of_reference: bool = False  # the mistake seems to be the reference's


class Figure(Finite):
    """A measure that only one kind of answer has, such as average precision."""

    name: str
    reference: float | None = None
    candidate: float | None = None
    text: str = ""  # a sentence, where two numbers do not say it


class Cost(Finite):
    """The size of a model's files, and its median time for one input."""

    bytes: int = Field(ge=0)
    milliseconds: float | None = Field(None, gt=0)  # `None` for a model that fails
    turns: int = 0  # the calls that were timed
    time_ratio: Estimate | None = None  # the median, turn by turn, of its time over the reference's

    @property
    def is_slower(self) -> bool:
        ratio = self.time_ratio
        return ratio is not None and ratio.low > 1 and ratio.value > _SAME_SPEED

    @property
    def is_faster(self) -> bool:
        ratio = self.time_ratio
        return ratio is not None and ratio.high < 1 and 0 < ratio.value < 1 / _SAME_SPEED


class Pair(Finite):
    """One candidate against one reference, in one head."""

    reference: int = Field(ge=0)  # these two are positions in the run's models
    candidate: int = Field(ge=0)
    head: str | None = None  # only where there are several
    drift_unit: str = ""  # what drift measures, such as "total variation"
    precisions: tuple[str, str] | None = if_used()  # the coarsest arithmetic in each
    related: bool | None = (
        if_used()
    )  # whether the graphs are one network, if that was asked of them
    verdict: Verdict
    reason: str  # whole sentences that name neither model
    seeds_needed: int | None = None  # for `unsure`: about how many more, if more would help
    possible_harm: float | None = None  # the share of inputs that may be far off, at 95%
    own_drift: Estimate | None = None  # the reference's, over all the everyday changes
    ratio: Estimate | None = None  # the candidate's drift as a multiple of that
    conditions: list[Condition] = Field(min_length=1)  # the first is `UNCHANGED`
    calls: str = ""  # sentences on the ways of calling that were tried, and those that were not
    fault: str | None = if_used()  # why it is `broken` whatever its drift, such as a lost output
    causes: list[Cause] = []
    classes: list[Slice] = []  # those that suffer most, worst first
    slices: list[Slice] = []  # likewise
    figures: list[Figure] = []
    measures: dict[str, float] = {}  # for scripts: those of its kind of answer, on unchanged seeds
    worst: list[WorstSeed] = []  # worst first

    @property
    def models(self) -> tuple[int, int]:
        return self.reference, self.candidate

    @property
    def unchanged(self) -> Condition:
        """The headline figures."""
        return self.conditions[0]

    @property
    def is_faulty(self) -> bool:
        """Whether it fails any limit."""
        return self.verdict == "broken" or bool(self.causes)

    @property
    def fault_text(self) -> str:
        if self.verdict == "broken":
            return f"It is broken, which fails any limit. {self.reason}"
        return f"A plain cause fails any limit: {', '.join(each.kind for each in self.causes)}."

    @property
    def severity(self) -> tuple[int, float]:
        """Sorts pairs by their verdict, and then by their ratio."""
        return get_args(Verdict).index(self.verdict), self.ratio.value if self.ratio else 0.0


class Fault(Stored):
    """A fault that no worst seed shows, with some unchanged seeds that do."""

    reference: int = Field(ge=0)
    candidate: int = Field(ge=0)
    kind: str  # that of a `Cause`, or "broken" for a pair's `fault`
    seed: int = Field(ge=0)  # the first of them
    files: list[str] = Field(min_length=1)


class Limit(Finite):
    """One of the user's limits, applied to one pair."""

    name: Literal["max-drift", "max-flips", "max-accuracy-drop", "max-top-hit-changes"]
    pair: int = Field(ge=0)  # a position in `pairs`
    limit: float
    value: float | None  # `None` if nothing could be measured
    passed: bool
    text: str  # a whole sentence that says why


class Check(NamedTuple):
    """One thing that decides whether a candidate passes."""

    pair: Pair
    name: str  # "verdict", or that of a limit
    passed: bool
    text: str


class Comparison(Finite):
    seeds: int  # that were measured
    available: int  # that were chosen for the run; a search opens with a sample of them
    reference: int | None  # `None` where every pair was compared, the earlier model as reference
    pairs: list[Pair] = Field(min_length=1)
    limits: list[Limit] = []  # only `compare` has any
    accept: list[Verdict] = []  # that pass besides `PASSES`
    faults: list[Fault] = []  # only `compare` has any
    costs: list[Cost] = []  # by model; only `compare` has any
    seconds: float = 0.0

    @property
    def ok(self) -> bool:
        return all(check.passed for check in self.checks())

    @property
    def flags(self) -> list[str]:
        """Those that decided what passes, which config.toml does not hold."""
        limits = dict.fromkeys(f"--{each.name} {each.limit}" for each in self.limits)
        return [*limits, *(f"--accept {verdict}" for verdict in self.accept)]

    def checks(self) -> list[Check]:
        """The one source of `ok`, the exit status, JUnit and the report. A pair's limits decide,
        and its verdict does where it has none."""
        checks = []
        for at, pair in enumerate(self.pairs):
            own = [Check(pair, e.name, e.passed, e.text) for e in self.limits if e.pair == at]
            checks += own or [self._by_verdict(pair)]
        return checks

    def _by_verdict(self, pair: Pair) -> Check:
        is_accepted = pair.verdict in self.accept and pair.verdict not in PASSES
        accepted = ", which --accept lets through" if is_accepted else ""
        text = f"Its verdict is '{pair.verdict}'{accepted}."
        return Check(pair, "verdict", is_accepted or pair.verdict in PASSES, text)

    def fits(self, models: int, heads: list[str | None]) -> bool:
        """Whether readers may index a run's models and heads, and `pairs`, by what it holds."""
        named = [
            self.reference or 0,
            *(at for p in self.pairs for at in (p.reference, p.candidate)),
            *(at for each in self.faults for at in (each.reference, each.candidate)),
        ]
        return (
            all(at in range(models) for at in named)
            and len(self.costs) in (0, models)
            and all(pair.head in heads for pair in self.pairs)
            and all(limit.pair < len(self.pairs) for limit in self.limits)
        )
