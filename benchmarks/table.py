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
RESULTS = Path(__file__).parent / "results.json"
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
    found = [run["extra_info"] for file in files for run in _read(file)["benchmarks"]]
    return list({tuple(entry[key] for key in [*_CASE, "who"]): entry for entry in found}.values())


def machine(file):
    """A sentence on where a run took place."""
    info = _read(file)["machine_info"]
    cpu, vectors = info["cpu"], "with" if "avx512f" in info["cpu"]["flags"] else "without"
    return (
        f"Measured on {cpu['count']} cores ({cpu['brand_raw']}, {vectors} AVX-512), Python "
        f"{info['python_version']}."
    )


def comparison(entries):
    """A row for each of lkmnd's entries, with its peers."""
    limits = {e["job"]: e["amount"] / e["seconds"] for e in entries if e["who"] == "machine"}
    return pd.DataFrame(
        {
            "Job": _job(own),
            "Data": own["data"] or "",
            "Time": _time(own["seconds"])
            + (f" ({_time(own['training'])} training)" if "training" in own else ""),
            "MB": f"{max(own['memory'], 0):,.0f}",
            "Accuracy": _accuracy(own),
            "Speed-up over each peer (its MB, accuracy)": "; ".join(
                _peer(own, peer) for peer in peers
            ),
            "Of limit": _share_of_limit(own, limits),
        }
        for own, peers in _contests(entries)
    )


def ratios(entries):
    """The speed-up over the fastest peer, for each job on each log."""
    return pd.DataFrame(
        {
            "job": _job(own),
            "data": own["data"],
            "peer": peers[0]["who"],
            "ratio": peers[0]["seconds"] / own["seconds"],
        }
        for own, peers in _contests(entries)
        if peers and own["data"]
    )


def _contests(entries):
    """Each of lkmnd's entries and its peers, fastest first. Those of time-mf are bmf's."""
    jobs = list(dict.fromkeys(entry["job"] for entry in entries))
    for own in sorted(
        entries,
        key=lambda entry: (not entry["data"], jobs.index(entry["job"]), entry["factors"] or 0),
    ):
        case = ["bmf" if own["job"] == "time-mf" else own["job"], own["factors"], own["data"]]
        peers = [e for e in entries if [e[key] for key in _CASE] == case and e["who"] != "lkmnd"]
        if own["who"] == "lkmnd":
            yield own, sorted(peers, key=lambda entry: entry["seconds"])


def _read(file):
    return json.loads(Path(file).read_text())


def _job(entry):
    return entry["job"] + (f", {entry['factors']} factors" if entry["factors"] else "")


def _time(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def _accuracy(entry):
    return "".join(f"{entry[name]:.4f}" for name in ("RMSE", "NDCG@10") if name in entry)


def _peer(own, peer):
    ratio = peer["seconds"] / own["seconds"]
    details = ", ".join(filter(None, [f"{max(peer['memory'], 0):,.0f}", _accuracy(peer)]))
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
    """Keep what the table and the codex need of some runs, and write the table."""
    entries, info = read_entries(*files), _read(files[-1])["machine_info"]
    cpu = {key: info["cpu"][key] for key in ("count", "brand_raw")}
    cpu["flags"] = [flag for flag in info["cpu"]["flags"] if flag in ("avx2", "avx512f")]
    head = json.dumps({"cpu": cpu, "python_version": info["python_version"]})
    runs = ",\n".join(json.dumps({"extra_info": entry}) for entry in entries)
    RESULTS.write_text(f'{{"machine_info": {head}, "benchmarks": [\n{runs}\n]}}\n')

    replace_table(PAGE, f"{machine(RESULTS)}\n\n{markdown(comparison(entries))}")


def markdown(table):
    rows = [table.columns, ["---"] * len(table.columns), *table.to_numpy()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def replace_table(page, text):
    between_marks = re.compile("(?<=<!-- table -->\n).*(?=<!-- end -->)", re.S)
    page.write_text(between_marks.sub(lambda _: text, page.read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])
