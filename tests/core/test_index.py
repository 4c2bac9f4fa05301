from hypothesis import given
from hypothesis import strategies as st

from truegate.core.index import Index


@given(st.lists(st.tuples(st.text(max_size=2), st.integers(0, 2**40 - 1))))
def test_it_keeps_the_first_number_of_each_id_as_a_dict_would(entries):
    index, expected = Index(), {}
    for name, number in entries:
        assert index.get(name) == expected.get(name)
        assert index.add(name, number) == expected.get(name)
        expected.setdefault(name, number)


def test_ids_that_share_a_bucket_stay_apart():
    index, numbers = Index(), range(100_000)
    assert {index.add(str(number), number) for number in numbers} == {None}
    assert [index.get(str(number)) for number in numbers] == list(numbers)
