import csv
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.builders import images, linear, saved
from tests.report.runs import HOSTILE, LINF, Page, audit, classifiers

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def kept_tab(browser):
    return browser.new_page()


@pytest.fixture
def tab(kept_tab):
    """One for all tests, since a new one starts several processes."""
    kept_tab.emulate_media(media="screen")
    kept_tab.set_viewport_size({"width": 1280, "height": 720})
    return kept_tab


@pytest.fixture(scope="package")
def digits(tmp_path_factory):
    """Three classifiers on small images with labels."""
    folder = tmp_path_factory.mktemp("digits")
    labels = saved(folder / "labels.npy", np.arange(60) % 3)
    constraints = ("--constraint", "linf:eps=64", "--constraint", "occlusion:size=4x4")
    seeds = images(folder / "seeds.npy", 60)
    return audit(folder, classifiers(folder, 3), seeds, "--labels", labels, *constraints)


@pytest.fixture(scope="package")
def page(digits):
    """The report of that run as it is."""
    return Page(digits)


@pytest.fixture
def run(digits, tmp_path):
    """A copy in another place, to alter."""
    return shutil.copytree(digits, tmp_path / "moved")


@pytest.fixture(scope="package")
def hostile(tmp_path_factory):
    """Two models on a table. Every name in it is markup, a formula, or very long."""
    folder = tmp_path_factory.mktemp("hostile")
    with (folder / "seeds.csv").open("w", newline="") as file:
        rows = [[f"@row{n}{HOSTILE}", n % 4, 9 - n] for n in range(10)]
        csv.writer(file).writerows([["id", f"-count{HOSTILE}", "size"], *rows, ["last", 9, 9]])
    (folder / "classes.txt").write_text(f"+{'long' * 60}\n{HOSTILE}\n")
    models = [
        {"path": linear(folder / "a.onnx", [[0, 1], [0, 0]], [4.5, 0]), "name": HOSTILE},
        {"path": linear(folder / "b.onnx", [[0, 1], [0, 0]], [7.5, 0]), "name": "b" * 300},
    ]
    return audit(
        folder,
        models,
        folder / "seeds.csv",
        seeds={"id_column": "id"},
        oracle={"class_names": "classes.txt"},
        features={"increase": ["*"]},
    )


@pytest.fixture(scope="package")
def steering(tmp_path_factory):
    """Three models of one angle each, on rows of a table."""
    folder = tmp_path_factory.mktemp("steering")
    slopes = [[[1], [0]], [[-1], [0]], [[-0.9], [0]]]
    models = [linear(folder / f"m{n}.onnx", slope, [0]) for n, slope in enumerate(slopes)]
    seeds = saved(folder / "seeds.npy", np.linspace([-0.05, 0], [0.05, 1], 6))
    return audit(
        folder,
        models,
        seeds,
        *("--labels", saved(folder / "labels.npy", np.full(6, -0.15))),
        oracle={"kind": "steering", "tolerance": 0.2},
        features={"free": ["0"], "bounds": {"0": [-1, 1]}},
    )


@pytest.fixture(scope="package")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    labels = saved(folder / "labels.npy", np.arange(12) % 3)
    seeds = images(folder / "seeds.npy", 12)
    return audit(folder, classifiers(folder, 1), seeds, "--labels", labels, *LINF)


@pytest.fixture(scope="package")
def heads(tmp_path_factory):
    """Two models with a class and a value each, whose class is judged by the graph's oracle."""
    folder = tmp_path_factory.mktemp("heads")
    paths = classifiers(folder, 2)
    for path in paths:
        model = onnx.load(path)
        model.graph.node.append(helper.make_node("ReduceMean", ["hidden"], [HOSTILE], axes=[1]))
        output = helper.make_tensor_value_info(HOSTILE, TensorProto.FLOAT, ["N", 1])
        model.graph.output.append(output)
        onnx.save(model, path)
    rule = {"heads": {HOSTILE: {"kind": "distance", "tolerance": 0.1}}}
    return audit(folder, paths, images(folder / "seeds.npy", 24), *LINF, oracle=rule)
