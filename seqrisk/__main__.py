from seqrisk.cli.main import main

main()
