"""On a small graph, Python takes longer than the kernels. So a run of steps becomes one call.

`merging` finds the runs, `tape` writes each as a table of numbers, and `player` runs that.
"""
