"""Python's datasketches reads exported sketches, and merges them with its own."""

import datasketches as ds
import pytest


def keys(start, end):
    return [f"ключ {number}" for number in range(start, end)]


def exported(shardtop, kind, size):
    url = shardtop.serve("serve", "--shards", "3")
    for part in (keys(0, size // 2), keys(size // 3, size)):
        shardtop.run("ingest", "-s", "s", "--server", url, text="\n".join(part))
    return shardtop.run("sketch", "-s", "s", "--kind", kind, "--server", url)


def filled(sketch, items):
    for item in items:
        sketch.update(item)
    return sketch


@pytest.mark.parametrize("size", [600, 200_000])
def test_hyperloglog(shardtop, size):
    ours = ds.hll_sketch.deserialize(exported(shardtop, "hll", size))
    same, wider = (filled(ds.hll_sketch(15), keys(at, at + size)) for at in (0, size // 2))
    assert ours.get_estimate() == pytest.approx(size, rel=0.02)
    # The same keys set the same registers, so adding ours to theirs changes nothing.
    expected = filled(ds.hll_union(15), [same, wider]).get_estimate()
    assert filled(ds.hll_union(15), [ours, same, wider]).get_estimate() == pytest.approx(expected)
    assert filled(ds.hll_union(15), [ours, wider]).get_estimate() == pytest.approx(expected)


@pytest.mark.parametrize("size", [600, 200_000])
def test_minhash(shardtop, size):
    ours = ds.compact_theta_sketch.deserialize(exported(shardtop, "minhash", size))
    same = filled(ds.update_theta_sketch(14), keys(0, size))
    same.trim()
    assert sorted(ours) == sorted(same)
    wider = filled(ds.update_theta_sketch(14), keys(size // 2, 2 * size))
    merged = filled(ds.theta_union(14), [ours, wider]).get_result()
    assert merged.get_estimate() == pytest.approx(2 * size, rel=0.03)
