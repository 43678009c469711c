import pytest

from tests.builders import classifier, images


@pytest.fixture
def audit(tmp_path):
    """The arguments of a small run, without `--out`."""
    models = [classifier(tmp_path / f"{name}.onnx", seed) for seed, name in enumerate("abc")]
    return ["run", *models, "--seeds", images(tmp_path / "seeds.npy", 40)]
