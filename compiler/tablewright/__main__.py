from tablewright.cli import main

main()
