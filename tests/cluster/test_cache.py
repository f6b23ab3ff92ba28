import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from npuscope.storage.cache import Cache


def using(cache, key, size, filled):
    def fill(folder):
        (folder / key).touch()
        filled.append(key)

    return cache.using(key, lambda: size, fill)


def on_disk(folder):
    return sorted(path.name for path in folder.glob("*/*"))


def test_it_keeps_the_most_recently_used_that_fit(tmp_path):
    rng, cache, expected = random.Random(0), Cache(tmp_path, 100), []
    sizes = {str(number): rng.randrange(1, 120) for number in range(12)}
    for key in rng.choices(list(sizes), k=500):
        filled = []
        with using(cache, key, sizes[key], filled):
            assert filled == ([] if key in expected else [key])
        expected = [*(other for other in expected if other != key), key]
        while len(expected) > 1 and sum(map(sizes.get, expected)) > 100:
            del expected[0]
        assert on_disk(tmp_path) == sorted(expected)


def test_a_copy_in_use_stays_until_its_user_is_done(tmp_path):
    cache = Cache(tmp_path, 10)
    with using(cache, "a", 10, []):
        with using(cache, "b", 10, []):
            cache.drop("b")
            assert on_disk(tmp_path) == ["a", "b"]
        assert on_disk(tmp_path) == ["a"]
        with using(cache, "c", 10, []):
            pass
        assert on_disk(tmp_path) == ["a", "c"]
    assert on_disk(tmp_path) == ["c"]


def test_many_readers_cause_one_fetch_and_a_failed_one_leaves_nothing(tmp_path):
    cache, filled = Cache(tmp_path, 10), []

    def read(_):
        with cache.using("a", lambda: 1, lambda folder: (time.sleep(0.05), filled.append(folder))) as folder:
            return folder

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(read, range(8))) == set(filled)
    assert len(filled) == 1
    with pytest.raises(ZeroDivisionError), cache.using("b", lambda: 1, lambda folder: 1 / 0):
        pass
    assert list(tmp_path.iterdir()) == filled
