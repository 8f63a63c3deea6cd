"""
Turn pytest-benchmark's JSON into the table of docs/performance.md.

    python -m benchmarks.table RESULTS.json [MORE.json ...]
"""

import json
import re
import sys
from pathlib import Path

import pandas as pd

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
COSTS = {
    "fm-mcmc": (34, 16),
    "bmf": (9, 12),
    "time-mf": (34, 20),
    "bpr": (13, 16),
    "plsa": (12, 8),
    "hybrid-knn": (3, 8),
}
"""The vector operations and the bytes streamed for one step of each kernel, with 10 factors."""
_CASE = ["job", "factors", "data"]


def read_entries(*files):
    """The entries of some runs. Of the same entry, the last file's counts."""
    found = [
        run["extra_info"]
        for file in files
        for run in json.loads(Path(file).read_text())["benchmarks"]
    ]
    return list({tuple(entry[key] for key in [*_CASE, "who"]): entry for entry in found}.values())


def comparison(entries):
    """A row for each of lkmnd's entries, with its peers."""
    limits = {e["job"]: e["amount"] / e["seconds"] for e in entries if e["who"] == "machine"}
    jobs, rows = list(dict.fromkeys(entry["job"] for entry in entries)), []
    for own in sorted(
        (e for e in entries if e["who"] == "lkmnd"),
        key=lambda e: (jobs.index(e["job"]), e["factors"] or 0),
    ):
        case = [own[key] for key in _CASE]
        case[0] = "bmf" if own["job"] == "time-mf" else own["job"]
        peers = [e for e in entries if [e[key] for key in _CASE] == case and e["who"] != "lkmnd"]
        peers.sort(key=lambda entry: entry["seconds"])
        rows.append(
            {
                "Job": own["job"] + (f", {own['factors']} factors" if own["factors"] else ""),
                "Data": own["data"] or "",
                "Time": _time(own["seconds"])
                + (f" ({_time(own['training'])} training)" if "training" in own else ""),
                "MB": f"{own['memory']:,.0f}",
                "Accuracy": _accuracy(own),
                "Speed-up over each peer (its MB, accuracy)": "; ".join(
                    _peer(own, peer) for peer in peers
                ),
                "Of limit": _share_of_limit(own, limits),
            }
        )
    return pd.DataFrame(rows)


def _time(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def _accuracy(entry):
    return "".join(f"{entry[name]:.4f}" for name in ("RMSE", "NDCG@10") if name in entry)


def _peer(own, peer):
    ratio = peer["seconds"] / own["seconds"]
    details = ", ".join(filter(None, [f"{peer['memory']:,.0f}", _accuracy(peer)]))
    return (
        f"{peer['who']} "
        f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 1 else 2}f}×{'†' * peer['scaled']} "
        f"({details})"
    )


def _share_of_limit(entry, limits):
    if (
        entry["job"] not in COSTS
        or "steps" not in entry
        or len(limits) < 2
        or entry["factors"] not in (None, 10)
    ):
        return ""
    operations, streamed = COSTS[entry["job"]]
    least = max(
        operations / limits["limit: vector operations"], streamed / limits["limit: bytes read"]
    )
    return f"{least * entry['steps'] / entry['seconds']:.0%}"


def main(*files):
    table, machine = (
        comparison(read_entries(*files)),
        json.loads(Path(files[-1]).read_text())["machine_info"],
    )
    cpu = machine["cpu"]
    vectors = "AVX-512" if "avx512f" in cpu.get("flags", ()) else "no AVX-512"
    rows = [table.columns, ["---"] * len(table.columns), *table.to_numpy()]
    text = (
        f"Measured on {cpu['count']} cores of an {cpu['brand_raw']} ({vectors}), Python "
        f"{machine['python_version']}.\n\n"
    )
    text += "".join(f"| {' | '.join(row)} |\n" for row in rows)
    PAGE.write_text(
        re.sub(
            "(?<=<!-- table -->\n).*(?=<!-- end -->)", lambda _: text, PAGE.read_text(), flags=re.S
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
