"""The keys that a source listed beside a window's rows. A published row whose key they lack is gone."""

from collections.abc import Iterator
from contextlib import contextmanager

from psycopg import sql

from tidegate.load.keyed import UNLISTED, is_missing
from tidegate.load.session_copy import copy_in_session, held_rows, holder_columns
from tidegate.load.target import Target
from tidegate.stores import sightings
from tidegate.stores.batch import Batch

_LISTED = sql.Identifier("pg_temp", "listed_keys")
# Comparing all keys is the costly part, so it is done once.
_COMPARE = """
    ANALYZE {listed} ({key});
    CREATE TABLE {unlisted} AS SELECT {key} FROM {table} AS t
    WHERE NOT EXISTS (SELECT FROM {keys} AS s WHERE {same_key});
    ANALYZE {unlisted};
    DROP TABLE {listed}
"""


@contextmanager
def listed_keys(target: Target, batch: Batch) -> Iterator[None]:
    """Around a batch's write. It notes which keys went, so that no older batch brings their rows back."""
    if not (listed := target.staged.listed_keys):
        yield
        return
    session, table = target.session, target.pipeline.table
    types = {name: table.types[name] for name in table.key}
    session.execute(sql.SQL("CREATE TABLE {} ({})").format(_LISTED, holder_columns(types)))
    copy_in_session(session, _LISTED, batch.staged_file(listed.file), types)
    with target.hash_joins():
        target.run(_COMPARE, listed=_LISTED, keys=held_rows(_LISTED, types), unlisted=UNLISTED)
    # A replay finds them gone already.
    removed = sightings.removed_by(session, target.pipeline, batch.id)
    if not target.staged.may_have_gaps:
        query = "SELECT {digest} FROM {table} AS t WHERE {is_live} AND {gone}"
        with target.hash_joins():
            found = session.execute(target.compose(query, digest=target.digest("t"), gone=is_missing(target)))
        removed += [digest for (digest,) in found]
    yield
    if not target.staged.may_have_gaps:
        sightings.note_removed(session, target.pipeline, batch.id, removed)
    session.execute(sql.SQL("DROP TABLE {}").format(UNLISTED))
