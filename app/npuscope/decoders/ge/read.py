"""Reads any graph container into the one graph model."""

from npuscope.decoders.ge import identify as kinds
from npuscope.decoders.ge.bounds import NodeBudget, check_size
from npuscope.decoders.ge.json_exports import encode_atc_json, encode_visual_json
from npuscope.decoders.ge.json_graph import read_json_graph
from npuscope.decoders.ge.model_def import read_model_def
from npuscope.decoders.ge.om import model_defs
from npuscope.decoders.ge.om2 import read_om2
from npuscope.decoders.ge.op_def import read_lone_op
from npuscope.decoders.ge.text_dump import encode_dump
from npuscope.errors import BadInput, LimitExceeded
from npuscope.limits import Limits
from npuscope.runtime.garbage import collector_paused
from npuscope.schema.graph import Model
from npuscope.schema.text import ENCODING, ERRORS
from npuscope.schema.upload import UploadedFile

_REFUSALS = {
    kinds.ONNX_DUMP: "ONNX text, such as a ge_onnx dump, is unsupported. Upload the ge_proto_*.txt dump beside it.",
    kinds.FOREIGN_OM: (
        "This .om file is unsupported: it does not begin with IMOD, as Ascend offline models do. It may be a HiSilicon "
        "SVP model, a Git LFS pointer or a failed download. Upload the file that atc wrote."
    ),
    None: (
        "This is not a compiled graph. Use an .om, .om2 or .air file, a ge_proto dump, atc JSON or a JSON graph. "
        "JSON must be UTF-8 and begin with `{`, and a JSON graph needs the key `nodes`."
    ),
}


@collector_paused()
def read_models(file: UploadedFile, limits: Limits) -> list[Model]:
    """The file's models, at least one. The container is identified by content, whatever `file.kind` says."""
    if not file.size:
        raise BadInput("The file is empty. Copy it again.")
    kind = kinds.identify(file, file.head())
    if kind is None and kinds.is_wide_text(file.head()):
        raise BadInput("The graph is saved as UTF-16 or UTF-32 text. Save it as UTF-8.")
    if kind is None or kind in _REFUSALS:
        raise BadInput(_REFUSALS[kind])
    budget = NodeBudget(limits)
    try:
        models = _read(file, kind, limits, budget)
    except RecursionError:
        raise LimitExceeded("The graph's JSON is nested too deeply to read. Flatten it.") from None
    for model in models:
        budget.repeat_names(model)
    return models


def _read(file: UploadedFile, kind: str, limits: Limits, budget: NodeBudget) -> list[Model]:
    if kind == kinds.OM2:
        return read_om2(file.location, limits, budget)
    with file.location.open("rb") as stream:
        if kind == kinds.OM:
            return [read_model_def(data, "om", budget) for data in model_defs(stream, file.size, limits)]
        if kind in (kinds.AIR, kinds.OP):
            check_size("The graph", file.size, limits.graph_bytes, "graph_bytes")
            return [read_lone_op(stream.read()) if kind == kinds.OP else read_model_def(stream.read(), "air", budget)]
    check_size("The graph's text", file.size, limits.graph_text_bytes, "graph_text_bytes")
    with file.location.open(encoding=ENCODING, errors=ERRORS) as text:
        if kind == kinds.DUMP:
            return [read_model_def(encode_dump(text), "dump", budget)]
        if kind == kinds.ATC_JSON:
            return [read_model_def(encode_atc_json(text.read()), "atc_json", budget)]
        if kind == kinds.VISUAL_JSON:
            return [read_model_def(encode_visual_json(text.read()), "om2", budget)]
        return [read_json_graph(text.read(), budget)]
