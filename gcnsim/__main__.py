from gcnsim.cli import main

main()
