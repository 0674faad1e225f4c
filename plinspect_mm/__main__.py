from plinspect_mm.cli import main

raise SystemExit(main())
