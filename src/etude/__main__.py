from etude.cli.main import main

main()
