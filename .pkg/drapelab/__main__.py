from drapelab.app.cli import main

raise SystemExit(main())
