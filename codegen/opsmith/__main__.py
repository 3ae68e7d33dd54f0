"""`python -m opsmith`."""

from opsmith.cli import main

main()
