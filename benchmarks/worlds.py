"""
Count wrong and right confirmations in the worlds of ``tests/worlds``, for docs/verdict.md.

    python -m benchmarks.worlds [--seeds N] [--size X ...] [WORLD ...]
"""

import click
import pandas as pd

from lkmnd.cli.options import quieten_lenskit
from tests.worlds.trials import TOLERANCE, WORLDS, trial

_HEADINGS = [
    "World",
    "Right for `time-knn`",
    "Got it",
    "It confirmed",
    "Verdicts of all models",
    "Wrong confirmations",
    "Right confirmations",
    "Highest true cost",
]


def table_row(name: str, verdicts: pd.DataFrame) -> list[str]:
    """One world's trials, counted."""
    world = WORLDS[name]
    own = verdicts.loc[["time-knn"]].sort_values("days")
    right = sum(map(world.is_right, own.status, own.days))
    lengths = own.query("status == 'saturated'").sufficient_history.value_counts(sort=False)
    costs = verdicts.query("status == 'saturated'").true_cost
    return [
        name,
        world.right,
        f"{right} of {len(own)}",
        ", ".join(f"{length} ({count})" for length, count in lengths.items()) or "nothing",
        str(len(verdicts)),
        str((costs > TOLERANCE).sum()),
        str((costs <= TOLERANCE).sum()),
        f"{costs.max():z.1%}" if len(costs) else "",
    ]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(WORLDS)))
@click.option("--seeds", default=10, show_default=True, help="For each size.")
@click.option("--size", "sizes", multiple=True, default=[1.0, 2.0], show_default=True)
def main(names: tuple[str, ...], seeds: int, sizes: tuple[float, ...]) -> None:
    quieten_lenskit()
    click.echo(f"| {' | '.join(_HEADINGS)} |\n{'|---' * len(_HEADINGS)}|")
    for name in names or WORLDS:
        trials = [trial(WORLDS[name], seed, size) for size in sizes for seed in range(seeds)]
        click.echo(f"| {' | '.join(table_row(name, pd.concat(trials)))} |")


if __name__ == "__main__":
    main()
