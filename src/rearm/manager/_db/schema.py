"""Seeing that a database has rearm's tables, and knowing what text they can hold."""

from __future__ import annotations

import re

import sqlalchemy as sa

from rearm.manager._db.connections import Connections
from rearm.manager._db.dialects.base import Timeouts
from rearm.manager._db.engines import PATIENCE
from rearm.manager._db.migrations import runner
from rearm.manager._errors import StoredDataError


class _Preparation:
    """What a database and its copy for the node both know."""

    done = False
    encoding = "utf-8"
    refuses_newer_rows = False


class Schema(Connections):
    migrate_command = "rearm migrate URL"

    def __init__(self, source: str | sa.URL | sa.Engine, *, migrate: bool) -> None:
        super().__init__(source)
        self._may_migrate, self._preparation = migrate, _Preparation()

    @property
    def is_prepared(self) -> bool:
        return self._preparation.done

    def prepare(self) -> None:
        """Bring the tables up to this release, unless that has been done."""
        if self._preparation.done:
            return
        with self.connect() as connection:
            missing = runner.missing_steps(connection)  # Tables from a newer release are refused here, untouched.
            self._preparation.encoding = self.dialect.encoding(connection)
            self._preparation.refuses_newer_rows = self.dialect.refuses_newer_rows(connection)
            if missing and runner.needs_explicit_migration(connection):
                raise runner.format_1_error(self.migrate_command)
            connection.rollback()
            if missing and not self._may_migrate:
                raise StoredDataError(
                    f"the database lacks step {missing[0]} of rearm's tables, and this manager does not change "
                    f"tables: run `{self.migrate_command}`"
                )
            if self._owned:
                self.dialect.tune(connection)
        if missing:
            self.migrate()
        self._preparation.done = True

    def migrate(self) -> list[str]:
        """Apply the missing steps, and answer their names. Building an index may take longer than any read timeout."""
        engine = self._open(Timeouts(PATIENCE, None)) if self._disposable else self.engine
        try:
            with self.connect(engine) as connection:
                missing = runner.missing_steps(connection)
                connection.rollback()
                runner.apply(connection, self.dialect, missing)
        finally:
            if engine is not self.engine:
                engine.dispose()
        return [str(step) for step in missing]

    def missing_steps(self) -> list[str]:
        with self.connect() as connection:
            return [str(step) for step in runner.missing_steps(connection)]

    def migration_sql(self) -> str:
        with self.connect() as connection:
            return runner.script(connection, self.dialect)

    def storable(self, text: str) -> str:
        """The text with escapes for what this database cannot hold. None takes a NUL or a lone surrogate."""
        encoding = self._preparation.encoding
        if encoding == "utf8mb3":
            text, encoding = re.sub("[\U00010000-\U0010ffff]", lambda found: f"\\U{ord(found[0]):08x}", text), "utf-8"
        return text.encode(encoding, "backslashreplace").decode(encoding).replace("\0", "\\x00")

    def can_hold(self, text: str) -> bool:
        if text.isascii():
            return "\0" not in text
        self.prepare()
        return self.storable(text) == text
