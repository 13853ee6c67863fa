"""`python -m lockstep` is lockstep-audit."""

from lockstep._command import main

main()
