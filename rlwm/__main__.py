"""`python -m rlwm`."""

import sys

from rlwm.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
