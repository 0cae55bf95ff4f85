"""On a small graph, Python takes longer than the kernels. So a run of steps becomes one call.

`merging` finds the runs, `writing` turns each into lines of numbers, and `player` runs those.
"""
