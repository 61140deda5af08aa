"""Hypothesis strategies for JSON, as text, so that numbers keep any spelling."""

import json

from hypothesis import strategies as st

TYPES = [
    *("smallint", "integer", "bigint", "numeric", "numeric(18,2)", "numeric(38,10)", "numeric(50,5)"),
    *("double precision", "boolean", "text", "uuid", "date", "timestamp", "timestamptz", "jsonb", "text[]"),
]

numbers = st.one_of(
    st.sampled_from([2**15, 2**31, 2**53, 2**63])
    .flatmap(lambda edge: st.integers(-edge - 1, edge + 1))
    .map(str),
    st.builds("{}.{:02}".format, st.integers(-(10**17), 10**17), st.integers(0, 99)),
    st.builds(
        "{}{}{}".format,
        st.integers(-(10**45), 10**45),
        st.sampled_from(["", ".0", ".5", ".005", ".0000000001", ".123456789012345678901"]),
        st.sampled_from(["", "", "e2", "E-7", "e+30", "e400", "e-400", "e200000", "e-20000"]),
    ),
)
times = st.builds(
    "{}{}".format,
    st.dates(),
    st.just("")
    | st.builds(
        "{}{}{}{}".format,
        st.sampled_from("T "),
        st.times().map(lambda time: f"{time:%H:%M:%S}")
        | st.sampled_from(["00:00:00", "24:00:00", "23:59:60"]),
        st.sampled_from(["", ".5", ".123456", ".123456789"]),
        st.sampled_from(["", "Z", "+00:00", "+05:30", "-1100"]),
    ),
)
texts = st.text(st.characters() | st.sampled_from('\0\ud83d\udc00\\"u0,'), max_size=8)
words = st.one_of(texts, numbers, times, st.uuids().map(str), st.sampled_from(["true", "FALSE", "\\u0000"]))
scalars = st.one_of(numbers, words.map(json.dumps), st.sampled_from(["null", "true", "false"]))


def _object(pairs):
    return "{" + ", ".join(f"{json.dumps(key)}: {value}" for key, value in pairs.items()) + "}"


values = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]"),
        st.dictionaries(st.text("ab é", max_size=2), inner, max_size=3).map(_object),
    ),
    max_leaves=5,
)
