"""How many processes a pass is given to."""

from hypothesis import given
from hypothesis import strategies as st

from salsa_dr.execution import spreading, tree
from salsa_dr.execution.blocks import Partitions, share_out
from salsa_dr.execution.spreading import PassCost, Process


def chosen(cost, processes):
    times = spreading.pass_seconds(cost, processes, hop_seconds=0.002)
    count = spreading.processes_that_pay(times)
    return count, times[count - 1]


def nodes(count):
    return [Process(16, f"node{number}", 16) for number in range(count)]


@given(st.floats(1e-5, 1e4), st.integers(0, 10**8), st.integers(1, 63))
def test_more_nodes_never_cost_more_than_the_tolerance(seconds, message_bytes, fewer):
    cost = PassCost(seconds, message_bytes)
    assert chosen(cost, nodes(64))[1] <= 1.02 * chosen(cost, nodes(fewer))[1]


def test_long_passes_and_those_of_unknown_length_take_all():
    assert chosen(PassCost(100), nodes(64))[0] == chosen(PassCost(), nodes(64))[0] == 64


def test_large_messages_keep_a_pass_on_one_node():
    assert chosen(PassCost(0.5), nodes(64))[0] > 4
    assert chosen(PassCost(0.5, 10**8), nodes(64))[0] == 1


def test_workers_beyond_a_machines_cores_stay_out_of_a_short_pass():
    assert chosen(PassCost(0.05), [Process(1, "laptop", 2)] * 8)[0] == 2


def test_every_branch_of_a_thousand_ranks_sends_few_partial_sums():
    shares = share_out(Partitions(None, [0] * 6104), [1] * 1024)
    for step in tree.doublings(1024):
        branch = [({(0, n): 1}, 0.0) for share in shares[step : 2 * step] for n in share]
        assert len(tree.merge_timed(branch)[0]) <= (2 if step < 512 else 10)
