from whyrank.cli.start import start

start()
