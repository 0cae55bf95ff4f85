"""Finding out, by running the model, which axes may vary and what the outputs' axes mean."""

from itertools import combinations, product

from gcn_export.errors import ExportError
from gcn_export.signature.first_run import failure_of
from gcn_export.signature.model_under_test import ModelUnderTest
from gcn_runtime.contract import Array, TensorSpec

# Primes, so that an output's axis can be told by its length.
_PROBES = (
    {"nodes": 37, "edges": 101, "graphs": 5, "batch": 3},
    {"nodes": 53, "edges": 139, "graphs": 7, "batch": 2},
)
_OTHER_LENGTHS = ((11, 13, 17, 19), (23, 29, 31, 41))

Run = tuple[dict[str, int], list[Array]]


def with_probed_axes(
    subject: ModelUnderTest, sizes: dict[str, int], names: list[str]
) -> ModelUnderTest:
    """Fix as few of the axes `sizes` as the model demands, and describe its outputs `names`."""
    free = [axis for axis in sizes if subject.varies(axis)]
    others = [axis for axis in sizes if axis not in _PROBES[0]]
    small = [
        {**probe, **dict(zip(others, lengths, strict=False))}
        for probe, lengths in zip(_PROBES, _OTHER_LENGTHS, strict=True)
    ]
    # For a model that demands some least size.
    large = [{axis: size + sizes.get(axis, 0) for axis, size in each.items()} for each in small]
    subsets = (fixed for count in range(len(free) + 1) for fixed in combinations(free, count))
    failure = ""
    for fixed, probes in product(subsets, (small, large)):
        pinned = {**subject.contract.fixed_sizes, **{axis: sizes[axis] for axis in fixed}}
        candidate = subject.amended(fixed_sizes=pinned)
        try:
            runs = [_probe(candidate, sizes, probe, seed) for seed, probe in enumerate(probes)]
        except ExportError:
            raise
        except Exception as error:  # Whatever the user's model raises is its answer.
            failure = failure_of(error)
            continue
        outputs = tuple(_output_spec(name, n, runs, pinned) for n, name in enumerate(names))
        return candidate.amended(outputs=outputs)
    raise ExportError(
        "The model rejects every generated input, even at the example's sizes, so no file could be "
        f"verified: {failure}. The inputs were read as {', '.join(map(str, subject.inputs))}."
    )


def _probe(subject: ModelUnderTest, axes: dict[str, int], wanted: dict[str, int], seed: int) -> Run:
    lengths = subject.contract.sizes_near(wanted)
    rest = {axis: size for axis, size in lengths.items() if axis not in ("nodes", "edges")}
    outputs = subject.run(subject.draw(lengths["nodes"], lengths["edges"], seed, **rest))
    return {axis: size for axis, size in lengths.items() if axis in axes}, outputs


def _output_spec(name: str, position: int, runs: list[Run], fixed: dict[str, int]) -> TensorSpec:
    samples = [outputs[position] for _, outputs in runs]
    shape: list[int | str] = []
    for dimension, lengths in enumerate(zip(*(sample.shape for sample in samples), strict=False)):
        matches = [
            axis
            for axis in runs[0][0]
            if lengths == tuple(sizes[axis] for sizes, _ in runs)
            and (axis not in fixed or (axis == "nodes" and axis not in shape))
        ]
        varies = len(set(lengths)) > 1
        shape.append(matches[0] if matches else f"{name}_{dimension}" if varies else lengths[0])
    dtype = samples[0].dtype.name
    if dtype not in ("float32", "int64", "int32", "bool"):
        raise ExportError(f"The model's {name} is {dtype}. Return float32, int64, int32 or bool.")
    return TensorSpec(name, dtype, tuple(shape))  # type: ignore[arg-type]
