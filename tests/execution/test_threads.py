"""The fixed tree, blocks, memory budgets and thread limits."""

import multiprocessing
import threading
import time

import numpy as np
import pytest
from execution import workloads as jobs
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import salsa_dr as sd
from salsa_dr.execution import blas, tree
from salsa_dr.execution.blocks import RowBlocks, block_rows, share_out
from salsa_dr.execution.selection import current_executor
from salsa_dr.storage.rows import MemorySource, RowSource
from salsa_dr.storage.samples import Sample


class Numbers(RowSource):
    """Rows that hold their own number, and count how many are read."""

    form, row_bytes = "dense", 8

    def __init__(self, n_rows, chunk_rows=1):
        self.shape, self.chunk_rows, self.reads = (n_rows, 1), chunk_rows, []

    def read(self, start, stop):
        self.reads.append(stop - start)
        return np.arange(start, stop)[:, None]


class Term(str):
    def __add__(self, other):
        return Term(f"({self}+{other})")


def pairwise_sum(terms):
    if len(terms) == 1:
        return terms[0]
    half = 1 << (len(terms) - 1).bit_length() - 1
    return pairwise_sum(terms[:half]) + pairwise_sum(terms[half:])


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40), st.randoms())
def test_sums_are_bracketed_alike_whoever_holds_the_blocks(owners, random):
    shares, order = [{} for _ in range(5)], list(range(len(owners)))
    random.shuffle(order)
    for number in order:
        tree.insert(shares[owners[number]], (0, number), Term(number))
    assert tree.total(tree.merge_timed((one, 0.0) for one in shares)[0]) == pairwise_sum(
        [Term(n) for n in sorted(order)]
    )


@given(st.integers(1, 2**40), st.lists(st.integers(1, 64), min_size=1, max_size=9))
def test_shares_cover_every_row_once(n_rows, threads):
    source = Numbers(n_rows)
    blocks = RowBlocks(source, block_rows(source))
    parts = [blocks.for_worker(numbers).source for numbers in share_out(blocks, threads)]
    assert [part.offset for part in parts] == np.cumsum([0, *map(len, parts)])[:-1].tolist()
    assert sum(map(len, parts)) == n_rows


@given(st.integers(1, 3000), st.integers(1, 9), st.sampled_from([1, 7, 512]), st.data())
def test_a_sample_is_the_same_in_any_parts(size, ratio, chunk_rows, data):
    sample = Sample(Numbers(size * ratio + 3, chunk_rows), size, seed=1)
    rows = sample.read(0, size).ravel()
    assert (np.diff(rows) > 0).all()
    assert rows[-1] < size * ratio + 3
    start = data.draw(st.integers(0, size - 1))
    stop = data.draw(st.integers(start + 1, size))
    part = sample.part(start, stop)
    np.testing.assert_array_equal(part.read(0, len(part)).ravel(), rows[start:stop])


def test_a_sample_has_no_period_and_does_not_wrap():
    rows = Sample(Numbers(10**11), 10**9, seed=0).rows(10**9 - 50_000, 10**9)
    assert rows.min() >= 10**11 - 5_000_000
    assert np.bincount(rows % 100).min() > 400


@pytest.mark.parametrize(
    "options", [{"workers": 2}, {"workers": 3}, {"workers": 4, "memory": "50kB"}]
)
def test_the_same_bits_on_any_threads_and_budget(options, stored, one_thread):
    with sd.using("threads", **options):
        assert jobs.same_bits(stored) == one_thread


@pytest.mark.parametrize("chunk_rows", [1, 20_000])
@pytest.mark.parametrize(
    ("memory", "again"), [(10**6, (0, 0)), (200_000, (75_000, 92_000)), (0, (10**5,) * 2)]
)
def test_blocks_are_kept_within_the_budget_and_the_rest_streamed(chunk_rows, memory, again):
    source = Numbers(100_000, chunk_rows)
    with sd.using("threads", memory=memory) as executor:
        for _ in range(2):  # the budget is given back
            with executor.load(source) as rows:
                for _ in range(2):
                    source.reads.clear()
                    total = executor.map_reduce(lambda block, first: int(block.sum()), rows)
                    assert total == sum(range(100_000))
            assert again[0] <= sum(source.reads) <= again[1]


def test_map_keeps_order_and_reads_only_a_little_ahead():
    items = iter(range(1000))
    with sd.using("threads", workers=2) as executor:
        results = executor.map(lambda n: n * n, items)
        assert [next(results) for _ in range(5)] == [0, 1, 4, 9, 16]
        assert next(items) < 20


def test_no_item_is_under_way_when_an_error_is_raised():
    begun, done = threading.Event(), []

    def work(item):
        if item == 0:
            assert begun.wait(60)
            raise ZeroDivisionError
        begun.set()
        time.sleep(0.2)
        done.append(item)

    with sd.using("threads", workers=2) as executor:
        with pytest.raises(ZeroDivisionError):
            list(executor.map(work, range(2)))
        assert done == [1]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_does_not_wait_for_its_parents_threads():
    def child():
        with current_executor() as own:
            assert list(own.map(abs, [-1])) == [1]

    with sd.using("threads", workers=1) as executor:
        list(executor.map(abs, [-1]))
        (process := multiprocessing.get_context("fork").Process(target=child)).start()
        process.join(60)
        process.kill()
    assert process.exitcode == 0


def blas_threads():
    """Return the limits of NumPy's and SciPy's BLAS. Another test may have loaded faiss's too."""
    ours = [one for one in threadpool_info() if "faiss" not in one["filepath"]]
    return {one["num_threads"] for one in ours if one["user_api"] == "blas"}


def test_a_limit_that_holds_for_one_thread_is_set_in_each(monkeypatch):
    """OpenMP stands in for MKL, whose limit is of that kind."""
    import sklearn.cluster  # noqa: F401  (it brings OpenMP)

    openmp, libraries = ThreadpoolController().select(user_api="openmp"), blas._libraries
    monkeypatch.setattr(blas, "_libraries", lambda own: openmp if own else libraries(own))

    def limits(item=None):
        return {one["num_threads"] for one in openmp.info()}

    with openmp.limit(limits=3), sd.using("threads", workers=2) as executor:
        assert executor.lead(lambda: [limits(), *executor.map(limits, range(4))]) == [{1}] * 5
        assert limits() == {3}


def test_blas_is_limited_and_restored_by_whichever_thread_comes_first_and_last():
    held = blas.single_threaded_blas()
    with threadpool_limits(2), blas.compute_pool(1) as other:
        other.submit(held.__enter__).result()
        assert blas_threads() == {1}
        with blas.single_threaded_blas():
            other.submit(held.__exit__, None, None, None).result()
            assert blas_threads() == {1}
        assert blas_threads() == {2}


def test_blas_is_single_threaded_inside_and_restored_after():
    def look(block, first_row):
        return [(threading.get_ident(), *blas_threads())]

    def one_pass():
        with executor.load(MemorySource(np.zeros((9000, 2)))) as rows:
            return executor.map_reduce(look, rows)

    with threadpool_limits(2), sd.using("threads", workers=3) as executor:
        threads, limits = zip(*executor.lead(one_pass), strict=True)
        assert len(set(threads)) <= 3
        assert set(limits) == {1}
        assert blas_threads() == {2}


@pytest.mark.parametrize(
    ("engine", "options", "message"),
    [
        ("gpu", {}, "not an engine"),
        ("threads", {"workers": 0}, "at least 1"),
        ("threads", {"memory": "lots"}, "8GB"),
    ],
)
def test_mistakes(engine, options, message):
    with pytest.raises(sd.InputError, match=message), sd.using(engine, **options):
        pass
