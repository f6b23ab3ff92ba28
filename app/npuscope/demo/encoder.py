"""The demo's model: a small synthetic transformer encoder, split over two ranks."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from npuscope.demo.capture.work import Caller

LAYERS, BATCH, TOKENS, HIDDEN, HEADS, CLASSES = 6, 8, 384, 768, 12, 1000
INPUT = "input_embeddings"
ALL_REDUCE = "HcomAllReduce"
CUBE_TYPES = {"MatMulV2", "BatchMatMulV2"}


@dataclass(frozen=True)
class Operation:
    """Its one float16 output has its name."""

    name: str
    type: str
    reads: tuple[str, ...]
    shape: tuple[int, ...]
    torch_name: str
    weight: tuple[int, ...] = ()
    workspace_bytes: int = 0

    @property
    def output_bytes(self) -> int:
        return 2 * prod(self.shape)


def encoder() -> list[Operation]:
    """In execution order, from the input to the result."""
    operations = [Operation(INPUT, "Data", (), (BATCH * TOKENS, HIDDEN), "")]
    for layer in range(LAYERS):
        operations += _layer(f"encoder/layer_{layer}", operations[-1].name)
    pooled = Operation("head/pool", "ReduceMeanD", (operations[-1].name,), (BATCH, HIDDEN), "aten::mean")
    logits = Operation("head/logits", "MatMulV2", (pooled.name,), (BATCH, CLASSES), "aten::linear", (HIDDEN, CLASSES))
    return [*operations, pooled, logits]


def _layer(scope: str, source: str) -> Iterator[Operation]:
    rows, heads = BATCH * TOKENS, HEADS // 2
    full, half, wide = (rows, HIDDEN), (rows, HIDDEN // 2), (rows, 2 * HIDDEN)
    scores, by_head = (BATCH, heads, TOKENS, TOKENS), (BATCH, heads, TOKENS, HIDDEN // HEADS)

    def step(
        name: str, kind: str, reads: str, shape: tuple[int, ...], torch_name: str, inner: int = 0, scratch: int = 0
    ) -> Operation:
        inputs = tuple(source if read == "source" else f"{scope}/{read}" for read in reads.split())
        return Operation(f"{scope}/{name}", kind, inputs, shape, torch_name, (inner, shape[-1]) * bool(inner), scratch)

    yield step("attention/norm", "LayerNormV3", "source", full, "aten::layer_norm", scratch=rows * 8)
    for name in ("query", "key", "value"):
        yield step(f"attention/{name}", "MatMulV2", "attention/norm", half, "aten::linear", HIDDEN)
    yield step("attention/scores", "BatchMatMulV2", "attention/query attention/key", scores, "aten::bmm")
    yield step("attention/softmax", "SoftmaxV2", "attention/scores", scores, "aten::softmax", scratch=1 << 20)
    yield step("attention/context", "BatchMatMulV2", "attention/softmax attention/value", by_head, "aten::bmm")
    yield step("attention/merge_heads", "Transpose", "attention/context", half, "aten::contiguous")
    yield step("attention/output", "MatMulV2", "attention/merge_heads", full, "aten::linear", HIDDEN // 2)
    yield step("attention/all_reduce", ALL_REDUCE, "attention/output", full, "c10d::allreduce_")
    yield step("attention/residual", "Add", "source attention/all_reduce", full, "aten::add")
    yield step("mlp/norm", "LayerNormV3", "attention/residual", full, "aten::layer_norm", scratch=rows * 8)
    yield step("mlp/up", "MatMulV2", "mlp/norm", wide, "aten::linear", HIDDEN)
    yield step("mlp/gelu", "Gelu", "mlp/up", wide, "aten::gelu")
    yield step("mlp/down", "MatMulV2", "mlp/gelu", full, "aten::linear", 2 * HIDDEN)
    yield step("mlp/all_reduce", ALL_REDUCE, "mlp/down", full, "c10d::allreduce_")
    yield step("mlp/residual", "Add", "attention/residual mlp/all_reduce", full, "aten::add")


def as_read_by(operation: Operation, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Attention reads the queries, keys and values head by head."""
    is_split = operation.type == "BatchMatMulV2" and len(shape) == 2
    return (BATCH, HEADS // 2, TOKENS, HIDDEN // HEADS) if is_split else shape


def callers(operation: Operation) -> tuple[Caller, ...]:
    """The Python functions, modules and range that an operation is launched from."""
    *scopes, _ = operation.name.split("/")
    found = [Caller("serve.py(96): main"), Caller(scopes[0], "range")]
    classes = {"encoder": "Encoder", "head": "Head", "attention": "Attention", "mlp": "MLP"}
    for depth, scope in enumerate(scopes):
        found.append(Caller(classes.get(scope, "EncoderLayer"), "module", "/".join(scopes[: depth + 1])))
        found.append(Caller(f"model/{scope.partition('_')[0]}.py(18): forward"))
    if leaf := {"aten::linear": "Linear", "aten::layer_norm": "LayerNorm"}.get(operation.torch_name):
        found.append(Caller(leaf, "module", operation.name))
    return tuple(found)


def last_readers(operations: list[Operation]) -> dict[str, int]:
    """The position of the last operation that reads each output. The result has none."""
    return {read: position for position, operation in enumerate(operations) for read in operation.reads}
