from memgauge.cli import main

main()
