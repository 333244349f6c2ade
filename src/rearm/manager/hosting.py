"""For a host, such as a web framework, that gives the manager a `Database` of its own making."""

from rearm.manager._db.connections import Deadlock
from rearm.manager._db.database import Database, Reading
from rearm.manager._db.dialects.base import Timeouts
from rearm.manager._definitions import mask_text, masked

__all__ = ["Database", "Deadlock", "Reading", "Timeouts", "mask_text", "masked"]
