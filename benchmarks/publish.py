"""
Keep a run's entries in results.json, and write the tables of docs/performance.md and the README.

    python -m benchmarks.publish RUN.json [MORE.json ...]
"""

import json
import sys
from pathlib import Path

import pandas as pd

from benchmarks import table

RESULTS = Path(__file__).parent / "results.json"
README = Path(__file__).parents[1] / "README.md"

LOGS = ["movielens 1M", "amazon 1M", "movielens 10M"]
JOBS = [
    "the paper's study",
    "fm-mcmc",
    "bmf",
    "time-mf",
    "bpr, to equal accuracy",
    "hybrid-knn",
    "time-knn",
    "top-N evaluation, hybrid-knn",
    "replay of time-knn",
    "replay of a plain class",
]
HEADLINES = ["the paper's study", "fm-mcmc", "bmf", "hybrid-knn", "replay of time-knn"]
TASKS = ["top-N", "rating"]
SHAPES = ["movielens", "amazon", "wide", "heavy"]


def against_peers(entries, jobs, logs):
    """Some jobs beside their fastest peers, with no more than 10 factors."""
    chosen = [
        (own, peers[0])
        for own, peers in table.contests(entries)
        if own["job"] in jobs and own["data"] in logs and peers and (own["factors"] or 0) <= 10
    ]
    chosen.sort(key=lambda pair: (jobs.index(pair[0]["job"]), logs.index(pair[0]["data"])))
    return pd.DataFrame(
        {
            "Job": table.job_with_epochs(own | {"factors": None}),
            "Log": own["data"],
            "lkmnd": table.duration(own["seconds"]),
            "Peer": peer["who"],
            "Its time": table.duration(peer["seconds"]) + "†" * peer["scaled"],
            "Speed-up": table.speed_up(own, peer),
            "Accuracy": table.accuracy(own),
            "The peer's": table.accuracy(peer),
        }
        for own, peer in chosen
    )


def default_studies(entries):
    """Where the time of a default study goes."""
    entries = sorted((e for e in entries if e["data"] in LOGS), key=lambda e: LOGS.index(e["data"]))
    return pd.DataFrame(
        {
            "Study": task,
            "Log": entry["data"],
            "Trainings": str(entry["trainings"]),
            "Time": table.duration(entry["seconds"]),
            "Training": table.duration(entry["training"]),
            "Scoring": table.duration(entry["scoring"]),
            "The rest": f"{1 - (entry['training'] + entry['scoring']) / entry['seconds']:.0%}",
            "Report": table.duration(entry["report"]),
            "MB": table.megabytes(entry),
        }
        for task in TASKS
        for entry in entries
        if entry["job"] == f"a default {task} study"
    )


def growth(entries):
    """How much more the same cells take of a log that is ten times as large."""
    found = {(entry["job"], entry["data"]): entry for entry in entries}

    def ratios(task, shape):
        job = f"six cells of each default {task} model"
        small, large = (found[job, f"{shape} {size}"] for size in ("1M", "10M"))
        return ", ".join(f"{large[key] / small[key]:.1f}×" for key in ("seconds", "memory"))

    return pd.DataFrame(
        {"Log": shape} | {f"{task}: time, memory": ratios(task, shape) for task in TASKS}
        for shape in SHAPES
    )


def larger_than_memory(entries):
    """The commands that never hold the whole log."""
    return pd.DataFrame(
        {
            "Command": f"`{entry['job']}`",
            "Log": entry["data"],
            "Time": table.duration(entry["seconds"]),
            "MB": table.megabytes(entry),
        }
        for entry in entries
        if entry["data"] == "movielens 200M"
    )


def keep(entries, info):
    """Write the entries, one to a line, and no more of the machine than the tables tell."""
    cpu = {key: info["cpu"][key] for key in ("count", "brand_raw")}
    cpu["flags"] = [flag for flag in info["cpu"]["flags"] if flag in ("avx2", "avx512f")]
    head = json.dumps({"cpu": cpu, "python_version": info["python_version"]})
    runs = ",\n".join(json.dumps({"extra_info": entry}) for entry in entries)
    RESULTS.write_text(f'{{"machine_info": {head}, "benchmarks": [\n{runs}\n]}}\n')


def main(*files):
    entries = table.read_entries(*files)
    keep(entries, table.read_run(files[-1])["machine_info"])
    parts = [
        f"{table.machine(RESULTS)}\n",
        "### Default studies\n",
        table.markdown(default_studies(entries)),
        "### Beside the fastest peer\n",
        table.markdown(against_peers(entries, JOBS, LOGS)),
        "### From 1M to 10M rows\n",
        table.markdown(growth(entries)),
        "### Logs larger than memory\n",
        table.markdown(larger_than_memory(entries)),
    ]
    table.replace_table(table.PAGE, "\n".join(parts))
    headlines = against_peers(entries, HEADLINES, LOGS[:1])
    columns = ["Job", "lkmnd", "Peer", "Its time", "Speed-up"]
    table.replace_table(README, table.markdown(headlines[columns]))


if __name__ == "__main__":
    main(*sys.argv[1:])
