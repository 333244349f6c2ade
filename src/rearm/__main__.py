"""`python -m rearm`."""

import sys

from rearm._cli import main

if __name__ == "__main__":
    sys.exit(main())
