import pytest

from tests.kinds.tokens.decoders import PROMPTS, write_decoder, write_files


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    """With a tokenizer, a sound decoder and its prompts."""
    folder = tmp_path_factory.mktemp("generators")
    write_files(folder)
    write_decoder(folder / "reference.onnx")
    (folder / "prompts.txt").write_text("\n".join(PROMPTS))
    return folder
