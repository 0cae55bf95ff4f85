"""The conventional names of columns. Any other name settles nothing."""

import re
from itertools import product

_SOURCES = {"source", "src", "from", "start", "sender", "origin", "orig", "head", "citing"}
_SOURCES |= {"parent", "follower"}
_TARGETS = {"target", "tgt", "dst", "dest", "destination", "to", "end", "receiver", "tail", "cited"}
_TARGETS |= {"child", "followee"}
_OF_A_NODE = {"node", "vertex", "id", "idx", "index", "name"}
_KINDS_OF_NODE = {"account", "acct", "user", "customer", "person", "member", "entity", "address"}
_KINDS_OF_NODE |= {"wallet", "ip", "host", "station", "airport", "paper", "page", "gene", "protein"}
_NUMBERED_ENDS = {("u", "v"), ("i", "j"), ("a", "b"), ("row", "col"), ("1", "2"), ("0", "1")}
_NEO4J_TYPE = re.compile(
    r"(?i)(?<=.):(int|long|short|byte|float|double|boolean|string|char|date|datetime)(\[])?$"
)

ID = re.compile("(node|vertex|paper)?id|(node|vertex)(idx|index|name)?")
COUNTER = re.compile("index|idx|unnamed0|level0|rownames?")
LABEL = re.compile("labels?|class(label)?|category|target|y")
REMARK = re.compile("(user|full|display)?name|title|notes?|comments?|remarks?|description")
GRAPH = re.compile("graph(id|idx|index|indicator)?")
TIME = re.compile("ts|(unix|date|created)?(time|timestamp|date|year|at)")
WEIGHT = re.compile("(edge)?(weights?|value)|w|rating|strength")
NO_WEIGHT = re.compile(f"(edge)?(id|index|type|label)|key|{TIME.pattern}")


def untyped(name: str) -> str:
    """`age` for Neo4j's `age:int`."""
    return _NEO4J_TYPE.sub("", name)


def plain(name: str) -> str:
    """`From Node ID`, `from_node_id` and `FromNodeId` are one name."""
    return re.sub(r"(?<=.)\(.*\)|[\W_]", "", untyped(name).lower())


def words(name: str) -> list[str]:
    bare = re.sub(r"\(.*\)", "", untyped(name))
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", bare)]


def marked(name: str, mark: str) -> bool:
    """Whether Neo4j's header gives the column that part, as `personId:ID(Person)` does."""
    return re.search(rf":{mark}(\(.*\))?$", name) is not None


def is_some_id(name: str) -> bool:
    return words(name)[-1:] == ["id"] or plain(name) == "userid" or bool(ID.fullmatch(plain(name)))


def paired(header: list[str]) -> list[tuple[int, int, set[str]]]:
    """Each pair such as `src, dst` or `from_bank, to_bank`, with the words that say of what."""
    sources, targets = (_with_one_of(marks, header) for marks in (_SOURCES, _TARGETS))
    return [(s, t, a) for (s, a), (t, b) in product(sources, targets) if s != t and a == b]


def named_ends(header: list[str], front: list[int]) -> list[tuple[int, int]]:
    """The pairs that are of nodes. Any other pair counts only as the two columns in `front`."""
    pairs = paired(header)
    ends = [(s, t) for s, t, rest in pairs if not rest]
    ends = ends or [(s, t) for s, t, rest in pairs if rest <= _KINDS_OF_NODE]
    if len(front) == 2 and are_twins(header[front[0]], header[front[1]]):
        return [*ends, (front[0], front[1])]
    is_alone = len(pairs) == 1 and not TIME.fullmatch("".join(pairs[0][2]))
    return ends or [(s, t) for s, t, _ in pairs if is_alone and sorted((s, t)) == front]


def _with_one_of(marks: set[str], header: list[str]) -> list[tuple[int, set[str]]]:
    """The columns that have such a word, each with its words that say something else."""
    joined = re.compile(f"(node|id)?({'|'.join(marks)})(node|vertex)?(id|idx|index|name)?")
    return [
        (n, set() if joined.fullmatch(plain(name)) else {*words(name)} - marks - _OF_A_NODE)
        for n, name in enumerate(header)
        if joined.fullmatch(plain(name)) or marks & {*words(name)}
    ]


def are_twins(first: str, second: str) -> bool:
    """`node_1, node_2`, `u, v`, or one name twice."""
    a, b = words(first), words(second)
    return bool(a and b) and a[:-1] == b[:-1] and (a == b or (a[-1], b[-1]) in _NUMBERED_ENDS)


def are_counted(names: list[str]) -> bool:
    """`0, 1, 2`, as pandas heads columns that have no names."""
    return names == [*map(str, range(len(names)))]
