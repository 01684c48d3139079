"""`python -m salsa_dr` is the command `salsa-dr`. Job scripts use it, as it needs no PATH."""

from salsa_dr.cli.main import main

if __name__ == "__main__":
    main()
