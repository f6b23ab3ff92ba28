"""The .om2 package: a ZIP of which only the small JSON entries are ever inflated."""

import lzma
import re
import zipfile
import zlib
from pathlib import Path

import msgspec

from npuscope.decoders.ge.attributes import UNKNOWN_TYPE
from npuscope.decoders.ge.bounds import Int64, NodeBudget, check_size
from npuscope.decoders.ge.identify import OM2_META
from npuscope.decoders.ge.json_exports import encode_visual_json
from npuscope.decoders.ge.model_def import read_model_def, without_folders
from npuscope.decoders.zip_members import member_blocks
from npuscope.errors import BadInput
from npuscope.limits import Limits
from npuscope.schema.data_types import UNDEFINED, data_type_named
from npuscope.schema.graph import Graph, Model, Tensor
from npuscope.schema.tensor_formats import RESERVED, split_format
from npuscope.schema.text import to_text

_GRAPH_ENTRY = re.compile(r"(.*)debug/(?:ge_visual_\w+|visual)\.json")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError, RuntimeError)


class _Port(msgspec.Struct):
    name: str = ""
    data_type: str = UNDEFINED
    format: str = "ND"
    shape: tuple[Int64, ...] | None = None
    shape_range: tuple[tuple[Int64, Int64], ...] | None = None
    size: Int64 = 0
    index: Int64 = 0

    def tensor(self) -> Tensor:
        """The package keeps no separate origin, so the origin shape and format equal the stored ones."""
        shape, (format, sub_format) = self.shape or (), split_format(self.format)
        return Tensor(
            data_type=data_type_named(self.data_type) or UNKNOWN_TYPE,
            format=format or RESERVED,
            sub_format=sub_format,
            shape=shape,
            stored_size=self.size,
            name=self.name,
            shape_range=self.shape_range or None,
            origin_shape=shape,
            origin_format=format,
        )


class _Meta(msgspec.Struct):
    name: str = ""
    root_graph_name: str = ""
    work_size: Int64 = 0
    zero_copy_size: Int64 = 0
    inputs: list[_Port] | None = None
    outputs: list[_Port] | None = None


def read_om2(location: Path, limits: Limits, budget: NodeBudget) -> list[Model]:
    return [_model(meta, graph, budget) for meta, graph in _entries(location, limits)]


def _entries(location: Path, limits: Limits) -> list[tuple[str, str | None]]:
    """Each model's description, and its graph if the package has it."""
    try:
        with zipfile.ZipFile(location) as package:
            names = [name for name in package.namelist() if not name.startswith("__MACOSX/")]
            metas = sorted({(int(found[1]), name) for name in names if (found := OM2_META.search(name))})
            graphs = {found[1]: name for name in sorted(names, reverse=True) if (found := _GRAPH_ENTRY.fullmatch(name))}
            pairs = [(name, graphs.get(name.removesuffix("model_meta.json"))) for _, name in metas]
            sizes = {name: package.getinfo(name).file_size for pair in pairs for name in pair if name}
            check_size("The package's JSON", sum(sizes.values()), limits.graph_text_bytes, "graph_text_bytes")

            def inflate(name: str) -> str:
                return to_text(b"".join(member_blocks(package, package.getinfo(name))))

            return [(inflate(meta), inflate(graph) if graph else None) for meta, graph in pairs]
    except _ZIP_ERRORS:
        raise BadInput("The .om2 package is a damaged or encrypted ZIP. Copy the file again, in binary mode.") from None


def _model(description: str, graph: str | None, budget: NodeBudget) -> Model:
    try:
        meta = msgspec.json.decode(description, type=_Meta)
    except msgspec.DecodeError as error:
        raise BadInput(f"The package's model_meta.json is damaged: {error}. Build the package again.") from None
    name = without_folders(meta.name)
    if graph is None:
        model = Model(name, "om2", Graph(without_folders(meta.root_graph_name) or name), has_graph=False)
    else:
        model = read_model_def(encode_visual_json(graph), "om2", budget)
    model.name = name or model.name
    model.attrs = {"memory_size": meta.work_size, "zero_copy_memory_size": meta.zero_copy_size, **model.attrs}
    model.declared_inputs, model.declared_outputs = (
        [port.tensor() for port in sorted(ports or (), key=lambda port: port.index)]
        for ports in (meta.inputs, meta.outputs)
    )
    return model
