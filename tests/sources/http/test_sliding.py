"""Numbered pages with a total, which are fetched side by side."""

import random
import threading
from collections import Counter

import pytest

from tests.fake_api import numbered, page_of
from tidegate.sources.http import seen

SIZE = 3
PAGING = {"type": "page", "total_path": "total"}


def changing(api, rows, changes, total=None):
    """`changes` has, by the number of the call before which it happens, a function that edits the rows."""
    lock, calls = threading.Lock(), []

    @api.serve
    def answer(call):
        with lock:
            calls.append(call)
            changes.pop(len(calls), list)(rows)
            return {"total": total or len(rows), "data": page_of(rows, call, SIZE)}


def overtaken(api, rows, change):
    """The third page is served before the second, and the rows change between the two."""
    third, changes = threading.Event(), [change]

    @api.serve
    def answer(call):
        page = call.query.get("page")
        if page == "2" and changes and third.wait(30):
            changes.pop()(rows)
        body = {"total": len(rows), "data": page_of(rows, call, SIZE)}
        if page == "3":
            third.set()
        return body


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
def test_each_page_is_asked_for_again_after_the_next(project, api, concurrency):
    changing(api, numbered(20 * SIZE + 1), {})
    pipeline(project, concurrency, on_missing="delete")
    assert project.run().counts() == (61, 61, 0, 0)
    asked = list(map(int, api.asked("page")))[:-1]  # the first page is looked at once more in the end
    assert Counter(asked) == dict.fromkeys(range(1, 22), 2)
    assert all(page in asked[asked.index(page + 1) :] for page in range(1, 21))


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize(("gone", "place"), [(4, 7), (7, 4), (7, 10), (10, 7)])
def test_a_row_that_slides_over_one_edge_under_a_steady_total_is_never_lost(project, api, key, gone, place):
    pipeline(project, 1, key=key, mode="replace")
    for call in (3, 4, 6, 7):
        changing(api, rows := numbered(14), {call: swap(gone, place)})
        if (code := project.run(code=None).code) and not key:
            assert code == 75
            continue
        stayed = [one["id"] for one in rows if one["id"] != 100]
        assert not code
        assert [one for one in project.rows() if one in stayed] == stayed


def test_a_row_that_comes_and_goes_under_a_cached_total_takes_no_other_with_it(project, api):
    pipeline(project, 1, mode="replace")
    for call in (2, 3, 4):
        changes = {call: lambda rows: rows.insert(4, {"id": 100}), call + 1: lambda rows: rows.pop(4)}
        changing(api, numbered(14), changes, total=14)
        project.run()
        assert project.rows()[:14] == list(range(1, 15))


def test_rows_that_are_pushed_past_an_early_last_page_are_not_taken_for_deleted(project, api):
    pipeline(project, 2, on_missing="delete", max_removed="100%")
    changing(api, numbered(8), {})
    project.run()
    overtaken(api, numbered(8), lambda rows: rows.__setitem__(slice(3, 3), numbered(6, 100)))
    project.run()
    assert project.rows()[:8] == list(range(1, 9))


def test_with_no_key_a_row_that_slides_onto_an_early_page_fails_the_read(project, api):
    pipeline(project, 2, key=[], mode="replace")
    overtaken(api, numbered(14), swap(7, 4))
    assert "The list changed while it was read" in project.run(code=75)["error"]


def test_a_shift_that_lasts_only_while_one_page_is_read_loses_no_row(project, api):
    pipeline(project, 1, mode="replace")
    for call in (2, 3, 4):
        changing(
            api,
            numbered(14),
            {call: swap(0, 14), call + 1: lambda rows: rows.__setitem__(slice(None), numbered(14))},
        )
        project.run()
        assert project.rows()[:14] == list(range(1, 15))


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
