"""`certify`: the radius within which a classifier under noise keeps its class."""
