"""`python -m besovnet` is the command line."""

from besovnet.cli import main

if __name__ == "__main__":
    main()
