from nablafit.cli import main

main()
