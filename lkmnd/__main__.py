"""``python -m lkmnd``."""

from lkmnd.cli import main

if __name__ == "__main__":
    main()
