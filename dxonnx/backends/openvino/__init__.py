"""ONNX, TFLite and .xml files, in OpenVINO."""
