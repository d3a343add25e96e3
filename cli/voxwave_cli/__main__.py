from voxwave_cli.main import main

main()
