from voxwave_cli.entry import main

main()
