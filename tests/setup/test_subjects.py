import pytest

from dxonnx.core.config import Config
from dxonnx.core.errors import ConfigError
from dxonnx.setup.assembly import assemble
from dxonnx.setup.subjects import Subjects
from tests.builders import classifier, images


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("columns", ["age"], "is for table seeds"),
        ("masks", "softmax", 'is for kind = "masks"'),
        ("output_range", [0, 1], 'is for kind = "psnr"'),
        ("output_channel_order", "bgr", 'is for kind = "psnr"'),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(tmp_path, key, value, message):
    entry = {"path": classifier(tmp_path / "a.onnx", 0), key: value}
    config = Config(models=[entry], seeds={"path": images(tmp_path / "x.npy", 2)})
    with pytest.raises(ConfigError, match=f"a.onnx: `{key}` {message}"):
        assemble(config, Subjects.open(config).load_models(), [])
