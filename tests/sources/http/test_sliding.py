"""Numbered pages with a total, of which only every other one is asked for again."""

import random
import threading
from collections import Counter

import pytest

from tests.fake_api import numbered, page_of
from tidegate.sources.http import seen

SIZE = 3
PAGING = {"type": "page", "total_path": "total"}


def changing(api, rows, changes):
    """`changes` has, by the number of the call before which it happens, a function that edits the rows."""
    lock, calls = threading.Lock(), []

    @api.serve
    def answer(call):
        with lock:
            calls.append(call)
            changes.pop(len(calls), list)(rows)
            return {"total": len(rows), "data": page_of(rows, call, SIZE)}


def swap(gone, place):
    """It leaves the total as it is, and all pages but those from one place to the other."""

    def change(rows):
        del rows[gone]
        rows.insert(place, {"id": 100})

    return change


def pipeline(project, concurrency, **table):
    source = {"records": "data", "pagination": PAGING, "concurrency": concurrency}
    project.pipeline(source=source, **table)


@pytest.mark.parametrize("concurrency", [1, 8])
def test_an_even_page_is_asked_for_once_between_two_reads_of_each_neighbour(project, api, concurrency):
    changing(api, numbered(20 * SIZE + 1), {})
    pipeline(project, concurrency, on_missing="delete")
    assert project.run().counts() == (61, 61, 0, 0)
    asked = list(map(int, api.asked("page")))[:-1]  # the first page is looked at once more in the end
    assert Counter(asked) == {page: 1 + page % 2 for page in range(1, 22)}
    for even in range(2, 21, 2):
        at = asked.index(even)
        assert {even - 1, even + 1} <= set(asked[:at]) & set(asked[at:])


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize(("gone", "place"), [(4, 7), (7, 4), (7, 10), (10, 7)])
def test_a_row_that_slides_over_one_edge_under_a_steady_total_is_never_lost(project, api, key, gone, place):
    """Pages 1, 3, 2, 5 and 4 come in this order, with the second looks among them."""
    pipeline(project, 1, key=key, mode="replace")
    for call in (3, 4, 6, 7):
        changing(api, rows := numbered(14), {call: swap(gone, place)})
        if (code := project.run(code=None).code) and not key:
            assert code == 75
            continue
        stayed = [one["id"] for one in rows if one["id"] != 100]
        assert not code
        assert [one for one in project.rows() if one in stayed] == stayed


def test_rows_that_are_pushed_past_an_early_last_page_are_not_taken_for_deleted(project, api):
    pipeline(project, 1, on_missing="delete", max_removed="100%")
    changing(api, numbered(8), {})
    project.run()
    changing(api, numbered(8), {3: lambda rows: rows.__setitem__(slice(3, 3), numbered(6, 100))})
    project.run()
    assert project.rows()[:8] == list(range(1, 9))


@pytest.mark.parametrize("keeps_total", [False, True])
def test_a_shift_that_lasts_only_while_an_even_page_is_read_loses_no_row(project, api, keeps_total):
    def shift(rows):
        rows[:] = rows[1:] + [{"id": 100}] * keeps_total

    def shift_back(rows):
        rows[:] = numbered(14)

    changing(api, numbered(14), {3: shift, 4: shift_back})
    pipeline(project, 1, on_missing="delete")
    project.run()
    again = (asked := api.asked("page"))[3:]
    assert asked[:3] == ["1", "3", "2"]
    assert again.index("3") < again.index("2") < again.index("1", 1)  # before any second pass
    assert project.rows()[:13] == list(range(1, 14))


def test_once_a_list_moves_every_page_is_asked_for_again(project, api):
    changing(api, numbered(12 * SIZE + 1), {2: lambda rows: rows.append({"id": 100})})
    pipeline(project, 1, on_missing="delete")
    project.run()
    asked = list(map(int, api.asked("page")))
    first_pass = asked[: asked.index(1, asked.index(13))]
    assert [first_pass.count(page) for page in range(8, 13)] == [2] * 5


@pytest.mark.parametrize("most", [700, 10**6])
def test_hashes_give_the_same_answers_from_files_as_from_memory(tmp_path, monkeypatch, most):
    monkeypatch.setattr(seen, "MOST_IN_MEMORY", most)
    chance, hashes, added = random.Random(1), seen.Hashes(tmp_path), set()
    values = [-(2**63), 2**63 - 1, *range(-900, 900), *(chance.getrandbits(64) - 2**63 for _ in range(2000))]
    for _ in range(2):
        for _ in range(10):
            page = chance.choices(values, k=300)
            assert hashes.add(page) == len(page) - len(set(page))
            added.update(page)
        assert hashes.distinct() == len(added) < hashes.added
        has = hashes.so_far()
        hashes.add(later := [next(one for one in values if one not in added)])
        assert has(values) == [one in added for one in values]
        added.update(later)
    assert any(tmp_path.iterdir()) == (most == 700)
