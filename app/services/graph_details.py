"""What a graph shows beside its counts: its inputs, its outputs and its model's attributes."""

from app.checks.kinds import DATA_TYPES, NET_OUTPUT
from app.checks.sites import Body, Output, Site
from app.model.graph import Model, Tensor
from app.services.graph_attributes import public_attributes
from app.services.node_descriptions import describe_tensor
from app.services.paging import Row

_SERVED_MODEL_ATTRIBUTES = (
    *("soc_version", "atc_version", "opp_version", "framework_type"),
    *("memory_size", "zero_copy_memory_size", "sub_memory_info", "weight_size", "variable_size"),
    *("p2p_memory_size", "session_scope_memory_size", "host_memory_size"),
    *("stream_num", "event_num", "notify_num", "label_num"),
)


def graph_details(model: Model, body: Body) -> Row:
    is_root = body.graph is model.root
    served = {name: model.attrs[name] for name in _SERVED_MODEL_ATTRIBUTES if is_root and name in model.attrs}
    if is_root and model.declared_inputs is not None:
        inputs = [_declared_port(tensor) for tensor in model.declared_inputs]
        outputs = [_declared_port(tensor) for tensor in model.declared_outputs or ()]
    else:
        inputs, outputs = (
            _inputs(body),
            _outputs(body, model.attrs.get("attr_model_out_nodes_name") if is_root else None),
        )
    return {
        "attributes": public_attributes(served),
        "inputs": inputs,
        "outputs": outputs,
        "unreached_graphs": model.unreached_graphs if is_root else [],
    }


def _declared_port(tensor: Tensor) -> Row:
    """A package counts no elements in an empty or unknown shape, and states a size that it derives from neither."""
    described = describe_tensor(tensor)
    count = (described["element_count"] or 0) if tensor.shape else 0
    return described | {
        "name": tensor.name,
        "node": None,
        "offset": None,
        "element_count": count,
        "size": tensor.stored_size,
    }


def _inputs(body: Body) -> list[Row]:
    def index(site: Site) -> int:
        stated = site.node.attrs.get("index")
        return stated if isinstance(stated, int) else site.index

    sites = sorted((site for site in body.sites if site.node.type in DATA_TYPES and site.node.outputs), key=index)
    return [_graph_port(site.node.name, Output(site, 0)) for site in sites]


def _outputs(body: Body, stated_names: object) -> list[Row]:
    results = [
        # The oldest compilers convert the result once more, into an output of the NetOutput itself.
        (source, Output(site, slot) if slot < len(site.node.output_offsets[: len(site.node.outputs)]) else source)
        for site in body.sites
        if site.node.type == NET_OUTPUT
        for slot, source in enumerate(site.sources)
        if source
    ]
    names = [source.name for source, _ in results]
    if isinstance(stated_names, list) and len(stated_names) == len(names):
        names = [str(name) for name in stated_names]
    return [_graph_port(name, result) for name, (_, result) in zip(names, results, strict=True)]


def _graph_port(name: str, output: Output) -> Row:
    return describe_tensor(output.tensor) | {
        "name": name,
        "node": output.site.index,
        "offset": output.offset,
        "size": None,
    }
