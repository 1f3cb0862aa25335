"""The `oddsmith` command. Nothing heavy is imported until there is work to do."""

from oddsmith.cli.commands import app
from oddsmith.cli.running import run


def main() -> None:
    run(app)
