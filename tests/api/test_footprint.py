"""Nothing that dxonnx changes in a caller's process outlives the call."""

import faulthandler
import logging
import os
import random
import re
import signal
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image, ImageFile

import dxonnx
from dxonnx.backends.gradients.device import exact_arithmetic
from tests.builders import classifier, images


def torch_flags():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    return [matmul.allow_tf32, cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark]


def snapshot():
    from onnx2torch.node_converters.registry import _CONVERTER_REGISTRY

    loggers = [logging.getLogger(name) for name in ("", "dxonnx", "torch", "onnx_ir", "PIL")]
    return {
        "environment": dict(os.environ),
        "folder and path": (Path.cwd(), list(sys.path)),
        "hooks": (sys.excepthook, sys.stdout, sys.stderr, faulthandler.is_enabled()),
        "signals": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        "mask": sys.platform == "win32" or signal.pthread_sigmask(signal.SIG_BLOCK, []),
        "threads": {each for each in threading.enumerate() if not each.daemon},
        "warnings": list(warnings.filters),
        "logging": [(log.level, log.propagate, list(log.handlers)) for log in loggers],
        "torch": (torch_flags(), torch.get_num_threads(), torch.is_grad_enabled()),
        "random": (random.getstate(), np.random.get_state()[1].tobytes()),
        "torch's random": torch.get_rng_state().numpy().tobytes(),
        "numpy": (np.geterr(), np.get_printoptions()),
        "pillow": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES),
        "onnx2torch": {k: v for k, v in _CONVERTER_REGISTRY.items() if k.domain != "dxonnx"},
    }


def test_api_calls_leave_the_process_as_it_was(tmp_path, monkeypatch):
    severities = []  # onnxruntime offers no way to read it
    monkeypatch.setattr(onnxruntime, "set_default_logger_severity", severities.append)
    models = [classifier(tmp_path / f"m{seed}.onnx", seed) for seed in (1, 2)]
    given = {"seeds": images(tmp_path / "seeds.npy", 8), "constraints": ["light"]}
    run, before = dxonnx.run, snapshot()
    run(models, out=tmp_path / "a", settings={"search": {"strategy": "deepxplore"}}, **given)
    run(models, out=tmp_path / "b", settings={"search": {"strategy": "random"}}, workers=2, **given)
    dxonnx.verify(tmp_path / "a")
    dxonnx.compare(models, seeds=given["seeds"], out=tmp_path / "compared")
    dxonnx.blame(models, seeds=given["seeds"])
    dxonnx.measure_coverage(models, seeds=given["seeds"])
    with pytest.raises(dxonnx.DxonnxError):
        run([models[0], tmp_path / "absent.onnx"], out=tmp_path / "c", **given)
    assert snapshot() == before
    assert not severities


def test_cuda_flags_hold_only_while_we_compute(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    before, cudnn = torch_flags(), torch.backends.cudnn
    with pytest.raises(KeyboardInterrupt), exact_arithmetic("cuda"):
        assert (cudnn.deterministic, cudnn.benchmark) == (True, False)
        assert (
            cudnn.conv.fp32_precision == "ieee" if hasattr(cudnn, "conv") else not cudnn.allow_tf32
        )
        raise KeyboardInterrupt
    assert torch_flags() == before


def test_the_package_imports_no_testing_tools():
    for path in Path(dxonnx.__file__).parent.rglob("*.py"):
        assert not re.search(rb"(import|from) .*\b(unittest|pytest)\b", path.read_bytes()), path
