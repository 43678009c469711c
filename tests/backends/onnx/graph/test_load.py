import gzip
import hashlib
import io
import os
import pickle
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest

from dxonnx.backends.registry import open_model
from dxonnx.core.errors import ModelError
from tests.backends.onnx.graph.support import batched, dense, in_torch, load, seeds, singly, tensors
from tests.builders import proto, save

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 12345\n"
WIDE = tensors(600)


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, b"x")
    return buffer.getvalue()


def move_out(tensor, folder, location):
    (folder / "weights.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location, 0, len(tensor.raw_data))
    tensor.ClearField("raw_data")


def with_external_weights(folder, location="weights.bin"):
    model = dense(features=600)
    folder.mkdir(parents=True, exist_ok=True)
    move_out(model.graph.initializer[0], folder, location)
    return save(model, folder)


def assert_all_views_work(path):
    head, batch = load(path, WIDE), seeds(WIDE, 3)
    expected = batch @ onnx.numpy_helper.to_array(dense(features=600).graph.initializer[0])
    for scores in (
        singly(head, batch),
        head.model.activations(batch).raw,
        in_torch(head, batch),
    ):
        np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (LFS, "Git LFS pointer"),
        (dense().SerializeToString()[:60], "cut off"),
        (zipped("archive/data.pkl"), "PyTorch archive"),
        (zipped("metadata.json"), "Keras archive"),
        (zipped("model.onnx"), "zip archive"),
        (gzip.compress(b"x"), "gzip"),
        (pickle.dumps({"a": 1}, 4), "pickle"),
        (b"\x89HDF\r\n\x1a\n", "Keras HDF5"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (b'\x20\0\0\0\0\0\0\0{"w":{"dtype":"F32"}}', "safetensors"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b'{\n "nodes": []}', "MXNet symbol"),
        (b"404: Not Found", "text file"),
        (bytes(100), "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(tmp_path, content, cause):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=rf"m\.onnx: .*{cause}"):
        open_model(tmp_path / "m.onnx")


def test_a_file_cut_off_anywhere_is_refused(tmp_path):
    model = dense()
    del model.opset_import[1:]
    content = model.SerializeToString()
    for length in range(len(content)):
        (tmp_path / "m.onnx").write_bytes(content[:length])
        with pytest.raises(ModelError, match=r"cut off|empty"):
            open_model(tmp_path / "m.onnx")


def test_paths_that_are_not_files(tmp_path):
    save(dense(), tmp_path)
    (tmp_path / "link").symlink_to("gone")
    os.mkfifo(tmp_path / "pipe")
    causes = {"": "Did you mean", "none": "no such file", "link": "broken link", "pipe": "regular"}
    for name, cause in causes.items():
        with pytest.raises(ModelError, match=cause):
            open_model(tmp_path / name)


def test_a_single_file_has_its_plain_hash(tmp_path):
    path = save(dense(), tmp_path)
    assert open_model(path).fingerprint == hashlib.sha256(path.read_bytes()).hexdigest()


def test_external_weights_count_in_the_hash_and_the_folder_does_not(tmp_path):
    first, second = (with_external_weights(tmp_path / name) for name in "ab")
    assert (
        open_model(first).fingerprint
        == open_model(second.rename(tmp_path / "b/new.onnx")).fingerprint
    )
    assert list(open_model(first).files) == ["model.onnx", "weights.bin"]
    (tmp_path / "b/weights.bin").write_bytes(bytes(7200))
    assert open_model(first).fingerprint != open_model(tmp_path / "b/new.onnx").fingerprint


def test_external_weights_load_from_a_read_only_folder_and_any_directory(tmp_path, monkeypatch):
    folder = with_external_weights(tmp_path / "vendor ü", "./weights.bin").parent
    (tmp_path / "hard link").hardlink_to(folder / "weights.bin")
    monkeypatch.chdir(tmp_path)
    folder.chmod(0o555)
    try:
        assert_all_views_work(folder.relative_to(tmp_path) / "model.onnx")
    finally:
        folder.chmod(0o755)
    assert sorted(file.name for file in folder.iterdir()) == ["model.onnx", "weights.bin"]


def test_a_model_cache_links_both_files_into_its_blobs(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main/onnx"
    with_external_weights(blobs)
    snapshot.mkdir(parents=True)
    for name, blob in ("model.onnx", "1a2b"), ("weights.bin", "3c4d"):
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    assert_all_views_work(snapshot / "model.onnx")


def test_a_large_files_weights_stay_on_disk_and_give_the_same_results(tmp_path, monkeypatch):
    monkeypatch.setattr("dxonnx.backends.onnx.graph.load._LARGE_FILE_BYTES", 0)
    model = dense(features=600)
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [600, 3]))
    path, single = save(model, tmp_path), seeds(WIDE, 1)
    assert len(open_model(path).file.untouched().graph) < 1000
    assert open_model(path).fingerprint == hashlib.sha256(path.read_bytes()).hexdigest()
    assert_all_views_work(path)
    plain = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    assert np.array_equal(singly(load(path, WIDE), single), plain.run(None, {"x": single})[0])


def test_sparse_weights(tmp_path):
    model = dense(features=600)
    weights = onnx.numpy_helper.to_array(model.graph.initializer.pop())
    parts = weights.ravel(), np.argwhere(weights)
    values, indices = (onnx.numpy_helper.from_array(part, "w") for part in parts)
    model.graph.sparse_initializer.add(values=values, indices=indices, dims=weights.shape)
    assert_all_views_work(save(model, tmp_path))


def test_a_link_to_a_model_finds_the_weights_beside_its_target(tmp_path):
    (tmp_path / "latest.onnx").symlink_to(with_external_weights(tmp_path / "v2"))
    assert open_model(tmp_path / "latest.onnx").files["weights.bin"].parent.name == "v2"


@pytest.mark.parametrize("location", ["../out", "a/../../out", "..\\out", "C:\\out", "{root}/out"])
def test_a_weights_path_out_of_the_folder_is_refused(tmp_path, location):
    (tmp_path / "out").write_bytes(bytes(7200))
    with pytest.raises(ModelError, match="outside the model's folder"):
        open_model(with_external_weights(tmp_path / "m", location.format(root=tmp_path)))


def test_a_weights_link_out_of_the_folder_is_refused(tmp_path):
    path = with_external_weights(tmp_path / "m")
    (tmp_path / "m/weights.bin").rename(tmp_path / "out")
    (tmp_path / "m/weights.bin").symlink_to(tmp_path / "out")
    with pytest.raises(ModelError, match="outside the model's folder"):
        open_model(path)


@pytest.mark.parametrize("place", ["attribute", "subgraph", "function"])
def test_nested_tensors_are_checked_and_read(tmp_path, place):
    def build(location):
        model = proto(
            """g (float[N, 2] x) => (float[N, 2] y) {
                c = Constant<value = float[1] {0}>()
                b = If(yes) <
                    then_branch = t () => (float[1] u) <float[1] w = {0}> { u = Identity(w) },
                    else_branch = e () => (float[1] v) { v = Identity(c) }>
                f = vendor.Offset()
                y = Sum(x, c, b, f)
            }
            <domain: "vendor", opset_import: ["": 17]>
            Offset () => (k) { k = Constant<value = float[1] {0}>() }""",
            yes=True,
        )
        tensor = {
            "attribute": model.graph.node[0].attribute[0].t,
            "subgraph": model.graph.node[1].attribute[0].g.initializer[0],
            "function": model.functions[0].node[0].attribute[0].t,
        }[place]
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.float32([5]), tensor.name))
        move_out(tensor, tmp_path, location)
        return save(model, tmp_path)

    head = load(build("weights.bin"), tensors(2))
    assert batched(head, np.zeros((1, 2), np.float32)).tolist() == [[5, 5]]
    with pytest.raises(ModelError, match="outside the model's folder"):
        open_model(build("../weights.bin"))


@pytest.mark.parametrize(("content", "cause"), [(None, "missing"), (b"1", "cut off"), (LFS, "LFS")])
def test_a_bad_weights_file_is_named(tmp_path, content, cause):
    path = with_external_weights(tmp_path)
    (tmp_path / "weights.bin").unlink()
    if content:
        (tmp_path / "weights.bin").write_bytes(content)
    with pytest.raises(ModelError, match=rf"weights\.bin.*{cause}"):
        open_model(path)


@pytest.mark.parametrize(
    "text",
    [
        "g (float[1, 3, 100000, 100000] x) => (float[1] y) { y = ReduceMean(x) }",
        "g (float[1] x) => (float[1] y) { c = ConstantOfShape(s) y = Add(x, c) }",
    ],
)
def test_a_huge_declared_shape_is_refused_with_the_limit(tmp_path, text):
    with pytest.raises(ModelError, match=r"100000.*The limit is"):
        open_model(save(proto(text, s=[100000, 100000]), tmp_path))


def test_a_file_that_onnxruntime_rejects(tmp_path, capfd):
    path = save(proto("g (float[N, 2] x) => (float[N, 2] y) { y = vendor.Secret(x) }"), tmp_path)
    with pytest.raises(ModelError, match=r"model\.onnx: onnxruntime rejects.*Secret"):
        load(path, tensors(2))
    assert capfd.readouterr() == ("", "")


def test_the_mend_for_mxnets_batch_normalization_works(tmp_path):
    model = proto(
        """g (float[1, 2, 3, 3] x) => (float[1, 18] y) {
            n = BatchNormalization<spatial = 0>(x, v, v, v, v)
            y = Flatten(n)
        }""",
        opset=7,
        v=np.ones(2, np.float32),
    )
    with pytest.raises(ModelError, match=r"spatial=0.*delete the `spatial` attribute"):
        load(save(model, tmp_path), tensors(2, 3, 3))
    del model.graph.node[0].attribute[:]
    assert load(save(model, tmp_path), tensors(2, 3, 3)).decoder.width == 18


@pytest.mark.large
def test_a_model_over_two_gigabytes(tmp_path):
    width = 23_400
    model = proto(
        """g (float[1, 4] x) => (float[1, 3] y) {
            a = MatMul(x, first) b = MatMul(a, huge) c = Relu(b) y = MatMul(c, last)
        }""",
        first=(4, width),
        last=(width, 3),
    )
    huge = model.graph.initializer.add(name="huge", data_type=1, dims=[width, width])
    huge.data_location = onnx.TensorProto.EXTERNAL
    huge.external_data.add(key="location", value="huge.bin")
    with (tmp_path / "huge.bin").open("wb") as file:  # sparse: only its first row is written
        file.write(np.linspace(-1, 1, width, dtype=np.float32).tobytes())
        file.truncate(4 * width * width)
    loaded, batch = load(save(model, tmp_path), tensors(4)), seeds(tensors(4), 3)
    expected = singly(loaded, batch)
    assert abs(expected).max() > 0.1
    np.testing.assert_allclose(batched(loaded, batch), expected, atol=1e-2)
    np.testing.assert_allclose(loaded.model.activations(batch).raw[:, -3:], expected, atol=1e-2)
    np.testing.assert_allclose(in_torch(loaded, batch), expected, atol=1e-2)
    assert loaded.batching == "rewritten"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_local_function_at_another_opset_is_inlined(tmp_path):
    model = proto(
        "g (float[N, 6] x) => (float[N, 3] y) { h = MatMul(x, w) y = vendor.Squash(h) }"
        '<domain: "vendor", opset_import: ["": 17]> Squash (a) => (b) { b = Tanh(a) }',
        opset=18,
        w=(6, 3),
    )
    assert load(save(model, tmp_path), tensors(6)).no_gradient_reason is None
