"""What `certify` adds to `run.json`."""

from typing import Annotated

from pydantic import ConfigDict, Field

from dxonnx.core.records.findings import Stored, if_used

CONFIDENCE = 0.999  # of each certificate by itself
SAMPLES = 1000  # unless the user gives another number
FEWEST_SAMPLES = 10  # fewer votes, even if all agree, do not show a majority at that confidence
MOST_SAMPLES = 10**7  # a hundred times what the papers take

Radius = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Vote(Stored):
    """What the copies of one seed under one kind of noise show."""

    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True)

    chosen: int | None = Field(None, ge=0, validation_alias="class", serialization_alias="class")
    radius: Radius = 0.0
    votes: int = Field(0, ge=0)  # for the class that separate copies chose
    reason: str | None = if_used()  # why it abstains, and so has no class


class Certificate(Vote):
    """Under Gaussian noise, with radii in L2."""

    seed: int = Field(ge=0)
    seed_name: str | None = if_used()
    pixeldp_radius: Radius = 0.0
    clean_class: int | None = None  # of the file as given, without noise
    label: int | None = if_used()
    laplace: Vote | None = if_used()  # another noisy model's, with its radius in L1
    file: str | None = if_used()  # the seed, if anything is certified of it


class Certification(Stored):
    sigma: float = Field(gt=0, allow_inf_nan=False)
    samples: int = Field(ge=FEWEST_SAMPLES, le=MOST_SAMPLES)
    laplace: bool = False
    confidence: float = Field(CONFIDENCE, gt=0.5, lt=1)
    rounded_to: str | None = if_used()  # the integer type that the model's input has
    exported: str | None = if_used()
    certificates: list[Certificate] = []

    @property
    def certified(self) -> list[Certificate]:
        return [each for each in self.certificates if each.chosen is not None]

    @property
    def command(self) -> str:
        """With the flags that a config file does not hold."""
        words = ["certify", f"--sigma {self.sigma:.15g}", f"--samples {self.samples}"]
        return " ".join([*words, "--laplace"] if self.laplace else words)
