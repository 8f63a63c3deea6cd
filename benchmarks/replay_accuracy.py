"""
The accuracy of the rankers that know about time, on four public logs, beside LensKit's.

    python -m benchmarks.replay_accuracy curves --online-retail DIR --deskdrop FILE ...
    python -m benchmarks.replay_accuracy peers --online-retail DIR --deskdrop FILE ...

Each prints a table of docs/models/temporal.md, with the rows of the logs that are given.
"""

import argparse
import sys
from dataclasses import dataclass, field, replace

import lkmnd

OURS = ["trending", "repeat", "time-knn"]
PEERS = ["iknn-implicit", "als-implicit", "ease"]
PEER_QUERIES = 3
"""For each user and fold. LensKit's models answer one query at a time."""


@dataclass(frozen=True)
class Case:
    test_period: str
    history: str
    exclude_seen: str
    folds: int
    peer_folds: int
    """Fewer, since ``ease`` takes time cubic in the items."""
    reading: dict = field(default_factory=dict)


CASES = {
    "online-retail": Case(
        test_period="7d",
        history="7d,30d,90d,180d,all",
        exclude_seen="none",
        folds=12,
        peer_folds=2,
        reading={
            "columns": "user=CustomerID,item=StockCode,time=InvoiceDate",
            "where": "Quantity > 0 AND CustomerID IS NOT NULL",
        },
    ),
    "deskdrop": Case(
        test_period="1d",
        history="1d,3d,7d,30d,all",
        exclude_seen="none",
        folds=120,
        peer_folds=14,
        reading={"columns": "user=personId,item=contentId,time=timestamp"},
    ),
    "movietweetings": Case(
        test_period="7d", history="3d,14d,60d,120d,all", exclude_seen="kept", folds=12, peer_folds=1
    ),
    "ml-latest-small": Case(
        test_period="180d", history="1y,2y,4y,8y,all", exclude_seen="kept", folds=12, peer_folds=3
    ),
}


def curves(path, case, models, **settings):
    """NDCG@10 over all users, with a row for each model and a column for each length."""
    result = lkmnd.history_curve(
        path,
        models,
        task="topn",
        history=case.history,
        test_period=case.test_period,
        exclude_seen=case.exclude_seen,
        serve="fresh",
        candidates="all",
        relevant="all",
        positives="all",
        progress=False,
        **case.reading,
        **settings,
    )
    rows = result.curves.query("population == 'all' and metric == 'NDCG@10'")
    table = rows.pivot(index="model", columns="history", values="value")
    return table.loc[models, rows.history.unique()]


def curve_rows(name, path):
    case = CASES[name]
    models = ["popular", *OURS]
    if case.exclude_seen != "none":
        models.remove("repeat")
    table = curves(path, case, models, folds=case.folds)
    yield [f"{name}, {case.test_period}", "", *table.columns]
    for model, values in table.iterrows():
        yield ["", f"`{model}`", *(f"{value:.3f}" for value in values)]


def peer_rows(name, path):
    case = CASES[name]

    def ndcg(model, length):
        one_length = replace(case, history=length)
        settings = {"folds": case.peer_folds, "max_queries": PEER_QUERIES}
        try:
            return curves(path, one_length, [model], **settings).iloc[0, 0]
        except lkmnd.ModelError as error:  # LensKit's ALS cannot solve some small windows
            print(f"{name}: {error}", file=sys.stderr)
            return 0.0

    row = [name, str(case.peer_folds), f"{ndcg('time-knn', 'all'):.3f}"]
    for peer in PEERS:
        value, length = max((ndcg(peer, length), length) for length in case.history.split(","))
        row.append(f"{value:.3f} ({length})")
    yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["curves", "peers"])
    for name in CASES:
        parser.add_argument(f"--{name}", dest=name, metavar="PATH")
    given = vars(parser.parse_args())
    rows = curve_rows if given["table"] == "curves" else peer_rows
    for name in CASES:
        if given[name] is not None:
            for row in rows(name, given[name]):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
