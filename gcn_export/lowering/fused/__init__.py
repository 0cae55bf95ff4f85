"""The plan for the fused engine: kernel steps, and the stages of standard operators between them.

`docs/contract.md` lists the steps, and `gcn_runtime.engines.fused` runs them.
"""
