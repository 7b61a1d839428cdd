from keystate.cli.main import main

main()
