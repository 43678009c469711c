"""Run dxonnx from a checkout: `python cli.py run ...`."""

from dxonnx.cli import main

if __name__ == "__main__":
    main()
