"""The command line."""

from martlet.cli.commands import main as main
