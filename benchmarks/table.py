"""The entries of a benchmark run, and lkmnd's beside those of its peers."""

import json
import re
from pathlib import Path

import pandas as pd

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
SHARED_PEERS = {
    "time-mf": "bmf",
    "replay of trending": "replay of time-knn",
    "replay of repeat": "replay of time-knn",
}
"""Jobs that stand beside the peers of another."""
_PARTS = ["training", "scoring", "report"]


def read_entries(*files):
    """The entries of some runs. Of the same entry, the last file's counts."""
    found = [run["extra_info"] for file in files for run in read_run(file)["benchmarks"]]
    return list({(*_case(entry), entry["who"]): entry for entry in found}.values())


def read_run(file):
    return json.loads(Path(file).read_text())


def machine(file):
    """A sentence on where a run took place."""
    info = read_run(file)["machine_info"]
    cpu = info["cpu"]
    vectors = "with" if "avx512f" in cpu["flags"] else "without"
    return (
        f"Measured on {cpu['count']} cores ({cpu['brand_raw']}, {vectors} AVX-512), Python "
        f"{info['python_version']}."
    )


def comparison(entries):
    """A row for each of lkmnd's entries, with its peers."""
    return pd.DataFrame(
        {
            "Job": job_with_epochs(own),
            "Data": own["data"] or "",
            "Time": _time_with_parts(own),
            "MB": megabytes(own),
            "Accuracy": accuracy(own),
            "Speed-up over each peer (its time, MB, accuracy)": "; ".join(
                _peer(own, peer) for peer in peers
            ),
        }
        for own, peers in contests(entries)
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
        for own, peers in contests(entries)
        if peers and own["data"]
    )


def contests(entries):
    """Each of lkmnd's entries and its peers, fastest first."""
    jobs = list(dict.fromkeys(entry["job"] for entry in entries))
    ours = [entry for entry in entries if entry["who"] == "lkmnd"]
    others = [entry for entry in entries if entry["who"] != "lkmnd"]
    ours.sort(key=lambda own: (not own["data"], jobs.index(own["job"]), own["factors"] or 0))
    for own in ours:
        case = (SHARED_PEERS.get(own["job"], own["job"]), own["factors"], own["data"])
        peers = [entry for entry in others if _case(entry) == case]
        yield own, sorted(peers, key=lambda entry: entry["seconds"])


def job_with_epochs(entry):
    epochs = entry.get("epochs")
    return _job(entry) + (f", {epochs} epoch{'s' * (epochs > 1)}" if epochs else "")


def duration(seconds):
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def megabytes(entry):
    return f"{max(entry['memory'], 0):,.0f}"


def accuracy(entry):
    return "".join(f"{entry[name]:.4f}" for name in ("RMSE", "NDCG@10") if name in entry)


def speed_up(own, peer):
    """The ratio of the times, marked if the peer's is scaled."""
    ratio = peer["seconds"] / own["seconds"]
    digits = 0 if ratio >= 20 else 1 if ratio >= 1 else 2
    return f"{ratio:,.{digits}f}×" + "†" * peer["scaled"]


def markdown(table):
    rows = [table.columns, ["---"] * len(table.columns), *table.to_numpy()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def replace_table(page, text):
    between_marks = re.compile("(?<=<!-- table -->\n).*(?=<!-- end -->)", re.S)
    page.write_text(between_marks.sub(lambda _: text, page.read_text()))


def _case(entry):
    return entry["job"], entry["factors"], entry["data"]


def _job(entry):
    return entry["job"] + (f", {entry['factors']} factors" if entry["factors"] else "")


def _time_with_parts(entry):
    parts = ", ".join(f"{duration(entry[part])} {part}" for part in _PARTS if part in entry)
    return duration(entry["seconds"]) + (f" ({parts})" if parts else "")


def _peer(own, peer):
    details = filter(None, [duration(peer["seconds"]), megabytes(peer), accuracy(peer)])
    return f"{peer['who']} {speed_up(own, peer)} ({', '.join(details)})"
