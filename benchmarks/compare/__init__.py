"""Whether `dxonnx compare` tells faithful copies from spoiled ones, and what it costs."""
