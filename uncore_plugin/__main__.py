import sys

from uncore_plugin.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
