"""Finds inputs at which a formula that is right in real numbers fails in floating point.

`probes` chooses the inputs, `tape` computes all of them at once in NumPy, `screen` picks the suspects,
`confirm` tries those at high precision, and `failures` names the line.
"""
