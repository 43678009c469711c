"""Bad copies, none of which may pass, and faithful ones, none of which may be condemned.

An exact copy, such as a twin, a simplified graph or another opset, must pass, and a refusal is
always wrong. Twelve photos are too few for `close`.
"""
