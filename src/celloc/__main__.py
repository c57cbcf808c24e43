"""python -m celloc"""

import sys

from celloc.cli.main import main

sys.exit(main())
