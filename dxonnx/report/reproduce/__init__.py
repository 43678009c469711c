"""The part of reproduce.py that is the same for every run. `report/script.py` assembles it.

It may use only those parts of dxonnx that need no more than NumPy.
"""
