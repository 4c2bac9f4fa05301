from truegate.cli import process

process()
