"""`python -m retinue` runs the command line."""

from retinue.cli import main

main()
