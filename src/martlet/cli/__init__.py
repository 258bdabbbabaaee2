"""The command line."""

from martlet.cli import commands, environment


def main() -> None:
    environment.prepare()
    commands.main()
