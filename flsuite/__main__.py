import sys

from flsuite.experiments.cli import main

sys.exit(main())
