"""``python -m tdfe_xr`` is the ``tdfe`` command."""

import sys

from tdfe_xr.cli import main

if __name__ == "__main__":
    sys.exit(main())
