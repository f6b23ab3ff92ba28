from npuscope.importer.graphs import graph_part
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.services.graphs import get_node, list_graphs, node_named
from npuscope.services.paging import Filter, PageQuery
from tests.client import profile_of
from tests.decoders.ge.samples import sample_model


def capture(*names):
    starts = [10**18 + 100 * index for index in range(len(names))]
    columns = {"kind": ["compute"] * len(names), "name": names, "start_ns": starts, "duration_ns": [10] * len(names)}
    return Part("capture", tasks=tables.build(tables.TASKS, columns))


def test_nodes_and_tasks_find_each_other_by_name():
    profile = profile_of(capture("conv", "conv_2", "conv"), graph_part("m.om", [sample_model()]))
    node = get_node(profile, 0, 2)
    assert ([task["id"] for task in node["tasks"]], node["task_count"]) == ([0, 2], 2)
    assert [node_named(profile, name) for name in ("conv", "in", "con")] == [
        {"graph": 0, "node": 2},
        {"graph": 1, "node": 0},
        None,
    ]


def test_a_profile_without_graphs():
    profile = profile_of(capture("conv"))
    assert (list_graphs(profile, Filter()).page(PageQuery())["items"], node_named(profile, "conv")) == ([], None)
