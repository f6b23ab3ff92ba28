"""A short seeded pass over every fuzz target, and the uploads on which the fuzzer once found a fault."""

from pathlib import Path

import numpy as np
import pytest

from npuscope.importer import stages
from scripts.fuzzing import harness
from scripts.fuzzing.harness import Runaway, exercise, unpack
from scripts.fuzzing.mutations import Mutator
from scripts.fuzzing.seeds import TARGETS

MUTATIONS = 90
FOUND = sorted(Path(__file__).with_name("found").glob("*.zip"))
GRAPH = {"plan.json": b'{"nodes": [{"name": "a"}]}'}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.long
def test_mutated_uploads_are_read_or_refused(target):
    seeds = TARGETS[target]()
    assert all(exercise(seed) for seed in seeds)
    mutants = [Mutator(number).upload(seeds[number % len(seeds)]) for number in range(MUTATIONS)]
    read = [exercise(mutant, slice(number % 4, None, 4)) is not None for number, mutant in enumerate(mutants)]
    assert sum(mutant not in seeds for mutant in mutants) > MUTATIONS / 2
    assert sum(read) > MUTATIONS / 5, "the mutations no longer get past the parser"


@pytest.mark.parametrize("path", FOUND, ids=lambda path: path.stem)
def test_a_fault_that_was_found_stays_fixed(path):
    exercise(unpack(path.read_bytes()))


def spin():
    while True:
        pass


@pytest.mark.parametrize(
    ("fault", "noticed"),
    [(lambda: {}["key"], KeyError), (lambda: np.int64(2**62) * np.int64(4), RuntimeWarning), (spin, Runaway)],
)
def test_the_harness_sees_what_the_pipeline_would_catch(monkeypatch, fault, noticed):
    monkeypatch.setattr(stages, "decode_source", lambda *_: fault())
    monkeypatch.setattr(harness, "CPU_SECONDS", 0.3)
    with pytest.raises(noticed):
        exercise(GRAPH)
