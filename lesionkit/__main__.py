"""`python -m lesionkit`."""

from lesionkit.cli.main import main

raise SystemExit(main())
