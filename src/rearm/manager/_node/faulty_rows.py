"""What becomes of a row that makes a transaction fail, even when it is the only one in it."""

from __future__ import annotations

import sqlalchemy as sa

from rearm.manager._node.runs_in_progress import RunsInProgress
from rearm.manager._node.turn import Turn
from rearm.manager._queue import records
from rearm.manager._queue.claims import set_aside
from rearm.manager._queue.transaction import Transaction

_REFUSED_TEXT = "(the database refused this error's text)"


def get_past(turn: Turn, error: Exception, in_progress: RunsInProgress) -> list[str]:
    """Have the turn's result tried without its error's text, or else set its row aside and answer that row's task."""
    client, id = turn.transaction.client, turn.transaction.rows.first
    with in_progress.engine.lock:
        results = {claim: in_progress.unwritten[claim] for claim in turn.results}
        for claim, end in results.items():
            if end.error not in (None, _REFUSED_TEXT) and isinstance(error, sa.exc.SQLAlchemyError):
                in_progress.unwritten[claim] = end._replace(error=_REFUSED_TEXT)
                return []
    with client.database.claiming() as (connection, _):
        transaction = Transaction(client, connection, waits=False)
        for row in transaction.lock([id] if id else []):
            set_aside(transaction, row, error)
        transaction.flush()
        # With its outcome in the log, the run is not taken for lost, and so not repeated, when its lease ends.
        for claim, end in results.items():
            with client.database.unless_refused(connection, f"the outcome of run {claim.run_id}"):
                records.log_end(transaction, claim.run_id, end, final=end.retry_in is None and not end.cut_short)
                transaction.flush()
    with in_progress.engine.lock:
        in_progress.let_go(results)
    return [task_id for task_id, _ in transaction.unreadable]
