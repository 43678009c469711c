"""The code that runs beside the framework, in an environment that may not have dxonnx.

It may use NumPy, its framework and Python 3.8, and imports relatively: its neighbours, and
what `bindings/sources` may.
"""
