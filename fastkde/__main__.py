"""`python -m fastkde` is the `fastkde` command."""

from .cli import main

raise SystemExit(main())
