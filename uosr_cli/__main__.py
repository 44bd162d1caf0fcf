from uosr_cli.cli.main import main

main()
