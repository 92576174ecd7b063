"""``python -m xunmix``."""

from xunmix.cli import main

raise SystemExit(main())
