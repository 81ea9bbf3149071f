from jaxids.cli import main

main()
