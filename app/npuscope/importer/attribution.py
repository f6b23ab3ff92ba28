"""Gives each task the operator, module, source line and user range that led to it."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, Mask, contiguous, equals, null_where, numbers, text, used_text, within
from npuscope.columns.forests import Forest
from npuscope.columns.joins import innermost, lookup
from npuscope.importer.backward import join_backward, sequence_numbers
from npuscope.importer.chains import chains_of, links_of, threads_of
from npuscope.importer.flops.operators import COUNTED_OPERATORS, operator_flops
from npuscope.schema.args import Args
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import FORWARD_TO_BACKWARD, FRAMEWORK_OPERATOR, PYTHON_FRAME, Role

LONGEST_MODULE_PATH = 4096

_OPERATOR = r"^\w+::\w+$"
_MODULE = "nn.Module: "
_STEP_MARK = r"(^|::)ProfilerStep#"
_ANNOTATION = "user_annotation"
_RANGE_CATEGORIES = (_ANNOTATION, "mstx")
_PACKAGES = r"^.*[/\\](site|dist)-packages[/\\]"
_NOT_THE_USERS = (
    rf"^(<|{_MODULE}|torch(_npu)?[/\\])"
    # PyTorch, installed from its sources.
    r"|[/\\](torch_npu[/\\]|torch[/\\](_\w+|nn|autograd|optim|utils|distributed|amp|cuda|profiler|fx|functional)\b)"
)


def attribute(
    stored: dict[str, pa.Table], tracks: list[Track], args: Args, calls: Ints
) -> tuple[dict[str, pa.Array], Ints]:
    """New columns for the tasks, and the FLOPs that each has from its operator's shapes, or -1."""
    links = links_of(stored, tracks, calls)
    if links.max(initial=-1) < 0:
        return {}, links
    origins = _Origins(stored, tracks, args, links)
    columns = {
        "link": within(links),
        "forward": within(origins.forwards),
        "is_backward": null_where(origins.holders >= 0, links < 0),
        "framework_operator": origins.named(origins.outermost_operators[origins.own]),
        "inner_operator": origins.named(origins.forest.innermost(origins.operators)[origins.own]),
        "module": origins.modules(),
        "source": origins.sources(),
        "user_range": origins.ranges(),
    }
    return columns, operator_flops(stored["tasks"], stored["slices"], args, origins.counted_operators())


class _Origins:
    """Values are found for the nodes of the chains, and then read off at each task's node."""

    def __init__(self, stored: dict[str, pa.Table], tracks: list[Track], args: Args, links: Ints) -> None:
        self._stored, self._slices, self._tracks, self._args = stored, stored["slices"], tracks, args
        backward = join_backward(self._slices, stored["flows"], tracks, args)
        chains = chains_of(self._slices, tracks, np.append(links, backward.forwards))
        self.forest, self._members, self._links = Forest(chains.parents), chains.slices, links
        self.own = chains.ends[: len(links)]
        self.holders = self.forest.innermost(backward.place_of(chains.slices))[self.own]
        self.forwards = lookup(backward.forwards, self.holders)
        self._forward_nodes = lookup(chains.ends[len(links) :], self.holders)

        names = contiguous(self._slices["name"])
        self._labels, self._name_of = names.dictionary, numbers(names)
        self._names, self._categories = self._name_of[chains.slices], self._slices["category"].take(chains.slices)
        self._is_frame = equals(self._categories, PYTHON_FRAME)
        self._is_operator = equals(self._categories, FRAMEWORK_OPERATOR)
        self.operators = np.where(self._is_operator & self._matches(_OPERATOR)[self._names], self._names, -1)
        self.outermost_operators = self.forest.outermost(self.operators)

    def named(self, codes: Ints) -> pa.Array:
        return used_text(codes, self._labels)

    def modules(self) -> pa.Array:
        is_module = self._is_frame & self._matches(f"^{_MODULE}")[self._names]
        paths, of_node = self.forest.paths(np.where(is_module, self._names, -1))
        texts: list[str] = []
        for parent, frame in zip(paths.parents.tolist(), self._labels.take(paths.labels).to_pylist(), strict=True):
            name = frame.removeprefix(_MODULE)
            texts.append((name if parent < 0 else f"{texts[parent]}/{name}")[:LONGEST_MODULE_PATH])
        return text(self._forward_or_own(of_node), texts)

    def sources(self) -> pa.Array:
        """A recorded stack names the line that ran. A traced frame only names the first line of its function."""
        frames = used_text(np.where(self._is_frame, self._names, -1), self._labels)
        traced, is_users = user_lines(frames.dictionary)
        of_frames = self.forest.innermost(np.where(lookup(is_users, numbers(frames), False), numbers(frames), -1))

        recorded, is_users = user_lines(contiguous(self._stored["frames"]["name"]))
        stacks = contiguous(self._stored["stacks"]["frames"])
        lines, offsets = numbers(stacks.values), numbers(stacks.offsets)
        users = np.append(np.flatnonzero(is_users[lines]), len(lines))
        firsts = users[users.searchsorted(offsets[:-1])]
        of_stack = lookup(lines, np.where(firsts < offsets[1:], firsts, -1))
        of_stacks = lookup(of_stack, self.forest.innermost(numbers(self._slices["stack"].take(self._members))))
        of_node = np.where(of_stacks >= 0, of_stacks + len(traced), of_frames)
        return used_text(self._forward_or_own(of_node), pa.concat_arrays([traced, recorded]))

    def ranges(self) -> pa.Array:
        is_named = ~self._matches(_STEP_MARK)[self._names]
        is_range = equals(self._categories, *_RANGE_CATEGORIES) & is_named
        is_guessed = self._may_be_range[self._members] & self._is_range_name[self._names]
        is_guessed &= self.outermost_operators[:-1] < 0
        nearest = self.forest.innermost(np.where(is_range | is_guessed, np.arange(len(self.forest)), -1))
        nodes = nearest[self.own]
        # The operator that launched a task, such as `aclnnAdd`, looks like a range too.
        found = lookup(self._members, nodes)
        is_launcher = lookup(is_guessed, nodes, False) & (found == numbers(self._stored["tasks"]["operator"]))
        found = lookup(self._members, np.where(is_launcher, nearest[self.forest.parents[nodes]], nodes))
        found = self._with_forward_ranges(self._with_marker_ranges(found))
        return self.named(np.where(found < 0, -1, self._name_of[found]))

    def counted_operators(self) -> Ints:
        """For each task, the slice of the outermost operator around it whose FLOPs can be counted, or -1."""
        is_counted = self._is_operator & numbers(pc.is_in(self._labels, pa.array(COUNTED_OPERATORS)))[self._names]
        return self.forest.outermost(np.where(is_counted, self._members, -1))[self.own]

    def _matches(self, pattern: str) -> Mask:
        return numbers(pc.match_substring_regex(self._labels, pattern), False)

    def _forward_or_own(self, of_node: Ints) -> Ints:
        forward = of_node[self._forward_nodes]
        return np.where(forward < 0, of_node[self.own], forward)

    @cached_property
    def _is_range_name(self) -> Mask:
        """torch_npu records a range as an operator. An autograd function looks alike, but has a sequence number."""
        slices, flows = self._slices, self._stored["flows"]
        is_range = ~self._matches(f"::|{_STEP_MARK}")
        flows = flows.filter(equals(flows["kind"], FORWARD_TO_BACKWARD))
        is_range[self._name_of[np.append(numbers(flows["source"]), numbers(flows["target"]))]] = False
        evaluated = pc.extract_regex(self._labels.filter(self._matches("^autograd::")), ": (?P<node>.+)")
        is_range &= ~numbers(pc.is_in(self._labels, pc.struct_field(evaluated, 0)))
        rows = np.flatnonzero(is_range.take(self._name_of) & self._may_be_range)
        examples = np.full(len(is_range), -1)
        examples[self._name_of[rows[::-1]]] = rows[::-1]
        is_range = examples >= 0
        is_range[is_range] = sequence_numbers(self._args, numbers(slices["args"].take(examples[is_range]))) < 0
        return is_range

    @cached_property
    def _is_marked_range(self) -> Mask:
        return equals(self._slices["category"], *_RANGE_CATEGORIES)

    @cached_property
    def _may_be_range(self) -> Mask:
        """Kineto gives ranges a category, so in its runs an operator is none."""
        marked = np.flatnonzero(self._is_marked_range)
        marked = marked[equals(self._slices["category"].take(marked), _ANNOTATION)]
        annotated = {self._tracks[one].run for one in np.unique(self._track_of[marked])}
        may_be_range = np.zeros(len(self._slices), np.bool_)
        for track in self._tracks:
            if track.kind == "slices" and track.run not in annotated and track.role in (Role.FRAMEWORK, None):
                rows = slice(track.bounds[0], track.bounds[-1])
                may_be_range[rows] = equals(self._slices["category"][rows], FRAMEWORK_OPERATOR)
        return may_be_range

    @cached_property
    def _track_of(self) -> Ints:
        return numbers(self._slices["track"])

    def _with_marker_ranges(self, found: Ints) -> Ints:
        """MSTX ranges lie on a track of their own. The one that began last is the innermost."""
        ranges = [np.arange(one.bounds[0], one.bounds[-1]) for one in self._tracks if one.role == Role.USER_RANGES]
        if not ranges:
            return found
        rows, starts = np.flatnonzero(self._links >= 0), numbers(self._slices["start_ns"])
        marked = self._open_at(np.concatenate(ranges), self._track_of[self._links[rows]], self._links[rows])
        is_inner = (marked >= 0) & ((found[rows] < 0) | (starts[marked] > starts[found[rows]]))
        found[rows[is_inner]] = marked[is_inner]
        return found

    def _with_forward_ranges(self, found: Ints) -> Ints:
        """The forward thread waits inside its ranges while the backward thread works."""
        rows, joined = np.flatnonzero((found < 0) & (self.holders >= 0)), self.forwards[self.forwards >= 0]
        if not len(rows) or not len(joined):
            return found
        usual = {self._tracks[one].run: one for one in np.argsort(np.bincount(self._track_of[joined]), kind="stable")}
        usual_track = np.array([usual.get(track.run, track.id) for track in self._tracks])
        links, forwards = self._links[rows], self.forwards[rows]
        tracks = np.where(forwards < 0, usual_track[self._track_of[links]], self._track_of[forwards])
        ranges = np.flatnonzero(self._is_marked_range | (self._may_be_range & self._is_range_name.take(self._name_of)))
        ranges = ranges[~self._matches(_STEP_MARK)[self._name_of[ranges]]]
        elsewhere = tracks != self._track_of[links]
        found[rows[elsewhere]] = self._open_at(ranges, tracks[elsewhere], links[elsewhere])
        return found

    def _open_at(self, ranges: Ints, tracks: Ints, calls: Ints) -> Ints:
        """The innermost of the ranges that is open on each track's thread when each call starts, or -1."""
        starts, durations = numbers(self._slices["start_ns"]), numbers(self._slices["duration_ns"])
        threads = threads_of(self._tracks)
        spans = threads[self._track_of[ranges]], starts[ranges] - 1, starts[ranges] + durations[ranges] - 1
        return lookup(ranges, innermost(*spans, threads[tracks], starts[calls]))


def user_lines(frames: pa.Array) -> tuple[pa.Array, Mask]:
    """The frames with installed packages named from their own folder, and which of them are not PyTorch's."""
    lines = pc.replace_substring_regex(frames.cast(pa.string()), _PACKAGES, "")
    return lines, ~numbers(pc.match_substring_regex(lines, _NOT_THE_USERS), True)
