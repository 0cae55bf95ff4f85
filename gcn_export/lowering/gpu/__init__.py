"""The lowering for the CUDA provider. `docs/design.md` lists the traps that shape it."""
