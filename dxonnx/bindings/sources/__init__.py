"""Load a model in its own framework: for a backend, a child process, `export` or reproduce.py.

This code may run in an environment without dxonnx. It may use NumPy, its framework and Python 3.8,
and imports relatively: its neighbours, and `guards` and `identify` from `portable`.
"""
