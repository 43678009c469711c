import dxonnx
from dxonnx.store.reader import RunFolder
from tests.builders import classifier, images


def test_the_highest_of_several_sigmoids_is_the_class(tmp_path):
    models = [classifier(tmp_path / f"{at}.onnx", at, tail="Sigmoid") for at in range(2)]
    seeds, settings = images(tmp_path / "seeds.npy", 40), {"search": {"effort": 0.02}}
    dxonnx.backdoor(*models, seeds=seeds, size="2x2", settings=settings, out=tmp_path / "out")
    manifest = RunFolder(tmp_path / "out").manifest
    assert manifest.heads[0].rule.kind == "argmax"
    assert any("the highest is taken as the class" in note for note in manifest.warnings)
