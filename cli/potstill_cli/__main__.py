from potstill_cli.main import main

main(prog_name="potstill")
