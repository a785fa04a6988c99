from whyrank.cli.main import run

run()
