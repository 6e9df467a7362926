from labd.cli.main import main

main()
