"""The facts that travel with a value or a graph from stage to stage, as keys of its `meta`."""

LABEL = "gcn_export.label"
"""The name that the value shall have in the file. Values without one are numbered."""

SIGNED = "gcn_export.signed"
"""True of an input that may hold negative numbers."""

SCATTERED_IN_PLACE = "gcn_export.scattered_in_place"
"""The shape of one row, for a value that a scatter should overwrite and not copy."""

UNMERGED = "gcn_export.unmerged"
"""True of a whole graph that adds up repeated edges which its model would merge first."""

# The endings of labels, which `docs/contract.md` describes.
WEIGHT = ":weight"
MODULE_OUTPUT = ":output"
