"""A small draw of the simulation whose figures are in the manual."""

from bench.gate import mixed, one_falls_to, simulate, unchanged


def test_a_broken_case_is_blocked_and_an_innocent_change_seldom(tmp_path):
    def blocked(change):
        return simulate(mixed, 100, 3, change, 100, str(tmp_path))[0]

    assert blocked(one_falls_to(0)) == 1
    assert blocked(unchanged) <= 0.05
