"""Kernels that are made from an op's spec when PyTorch first asks for them.

They give higher and forward-mode derivatives, batches for `vmap`, and the stages of a sharded reduction.
`calls` runs them and needs no generator. `programs`, `stages` and `compiled` make them, and load late.
"""
