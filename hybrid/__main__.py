import sys

from hybrid.command import main

if __name__ == "__main__":
    sys.exit(main())
