"""Count the labels that the anytime gate and the alarm need, beside MAPIE's RiskMonitoring."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from datasets import read_table
from mapie.exchangeability_testing import RiskMonitoring
from runs import as_numbers, print_header, print_row
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from skhammer import RiskMonitor, certify_model, certify_predictions

DELTA = 0.05
LOOK = 50  # The rows from one look to the next.
GATE_LIMIT = 0.1
ALARM_LIMIT = 0.05
# MAPIE keeps half of test_level for a reference set, even when it is given a threshold, and halves
# the rest for a two-sided bound of which it uses one side. So this is what spends DELTA.
SAME_LEVEL = 4 * DELTA
FIRST_WRITERS = 7494  # The rows of pendigits after these are by other writers.

# From which rows are errors, the rows seen at the first look that stops. It is inf if none does.
Rule = Callable[[np.ndarray], float]


def as_labels(wrong: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(wrong.size, int), wrong.astype(int)


def next_look(row: float, n_rows: int) -> float:
    """Return the look that sees an alarm. The last may come after a shorter batch."""
    return min(np.ceil(row / LOOK) * LOOK, n_rows)


def most_errors(n_rows: int, *, anytime: bool) -> np.ndarray:
    """Return the most errors that pass the gate at each look, or -1. It never falls with rows."""
    rng = np.random.default_rng(0)  # Sorted rows would be refused.
    most = []
    errors = -1
    for n in range(LOOK, n_rows + 1, LOOK):
        while True:
            labels = as_labels(rng.permutation(n) <= errors)
            if certify_predictions(*labels, anytime=anytime, delta=DELTA).bound > GATE_LIMIT:
                break
            errors += 1
        most.append(errors)
    return np.array(most)


def our_gate(wrong: np.ndarray, most: np.ndarray) -> float:
    errors = np.cumsum(wrong)[LOOK - 1 :: LOOK]
    passes = errors <= most[: errors.size]
    if not passes.any():
        return np.inf
    return LOOK * (passes.argmax() + 1.0)


def our_alarm(wrong: np.ndarray, limit: float = ALARM_LIMIT) -> float:
    monitor = RiskMonitor("error", limit, delta=DELTA).update(*as_labels(wrong))
    if not monitor.alarm_:
        return np.inf
    return next_look(monitor.alarm_at_, wrong.size)


def peer_alarm(wrong: np.ndarray, limit: float = ALARM_LIMIT, level: float = SAME_LEVEL) -> float:
    """Read every look from one update: the bound after a row depends on no later row."""
    monitor = RiskMonitoring("accuracy", test_level=level, threshold=limit, warn=False)
    raised = monitor.update(*as_labels(wrong)).online_risk_lower_bound_sequence_history > limit
    if not raised.any():
        return np.inf
    return next_look(raised.argmax() + 1, wrong.size)


def peer_gate(wrong: np.ndarray) -> float:
    """MAPIE has no such gate, but an alarm on the share of right answers is one."""
    return peer_alarm(~wrong, 1 - GATE_LIMIT)


def stops(rule: Rule, rates: np.ndarray, n_streams: int) -> np.ndarray:
    """Apply a rule to the first so many streams. A seed gives every rule the same stream."""
    rows = []
    for seed in range(n_streams):
        wrong = np.random.default_rng(seed).random(rates.size) < rates
        rows.append(rule(wrong))
    return np.array(rows)


def compare(
    title: str,
    rates: np.ndarray,
    rules: dict[str, tuple[Rule, int]],
    effort: float,
    n_calm: int = 0,
) -> None:
    """Print a line for each rule, with its number of streams. The first rule is ours."""
    print(f"\n{title}, up to {rates.size:,} rows\n")
    print_header("Method", "Streams", "Stopped", "Median labels", "Ours on these streams", "Ratio")
    labels = {}
    for name, (rule, usual_streams) in rules.items():
        n_streams = max(round(usual_streams * effort), 1)
        labels[name] = stops(rule, rates, n_streams) - n_calm
    ours = next(iter(labels.values()))
    for name, rows in labels.items():
        median = np.median(rows)
        our_median = np.median(ours[: rows.size])
        ratio = ""
        if 0 < median < np.inf:
            ratio = f"{our_median / median:.2f}"
        stopped = np.isfinite(rows).mean()
        print_row(
            name, f"{rows.size:,}", f"{stopped:.1%}", f"{median:,.0f}", f"{our_median:,.0f}", ratio
        )


def steady(rate: float, n_rows: int, args: argparse.Namespace) -> np.ndarray:
    return np.full(min(n_rows, args.max_rows), rate)


def gate(args: argparse.Namespace) -> None:
    good = steady(0.05, 1500, args)
    bad = steady(0.1001, 5000, args)
    anytime = partial(our_gate, most=most_errors(bad.size, anytime=True))
    repeated = partial(our_gate, most=most_errors(bad.size, anytime=False))
    rules = {"anytime=True": (anytime, 20_000), "The ordinary gate, repeated": (repeated, 20_000)}
    compare("Gate at 10%, true error 5%", good, rules | {"MAPIE": (peer_gate, 60)}, args.effort)
    compare("Gate at 10%, true error 10.01%", bad, rules | {"MAPIE": (peer_gate, 10)}, args.effort)


def alarm(args: argparse.Namespace) -> None:
    ours = {"RiskMonitor": (our_alarm, 1000)}
    peers = {
        "MAPIE": (peer_alarm, 100),
        f"MAPIE, test_level={DELTA}": (partial(peer_alarm, level=DELTA), 40),
    }
    compare("Alarm at 5%, true error 10%", steady(0.1, 2500, args), ours | peers, args.effort)
    calm = steady(0.03, 10_000, args)
    title = f"Alarm at 5%, true error 10%, counted from the end of {calm.size:,} rows at 3%"
    rates = np.append(calm, steady(0.1, 10_000, args))
    compare(title, rates, ours | {"MAPIE": (peer_alarm, 5)}, args.effort, calm.size)
    rules = ours | {"MAPIE": (peer_alarm, 10)}
    compare("Alarm at 5%, true error 5%", steady(0.05, 10_000, args), rules, args.effort)


def cost(args: argparse.Namespace) -> None:
    rates = steady(ALARM_LIMIT, 20_000, args)
    y_true, y_pred = as_labels(np.random.default_rng(0).random(rates.size) < rates)

    def seconds(monitor: RiskMonitor | RiskMonitoring) -> float:
        start = time.process_time()
        for at in range(0, rates.size, 1000):
            monitor.update(y_true[at : at + 1000], y_pred[at : at + 1000])
        return time.process_time() - start

    ours = seconds(RiskMonitor("error", ALARM_LIMIT, delta=DELTA))
    peer = seconds(RiskMonitoring("accuracy", SAME_LEVEL, threshold=ALARM_LIMIT, warn=False))
    print(f"\nupdate on {rates.size:,} rows in batches of 1,000: {ours:.3f} s", end="")
    print(f", MAPIE {peer:.1f} s, ratio {ours / peer:.4f}")


def shifted_data(folder: Path | None) -> tuple[np.ndarray, np.ndarray, int]:
    """Return rows, their labels, and how many come before the shift."""
    if folder is None:  # The last quarter of the images is moved by one pixel.
        X, y = load_digits(return_X_y=True)
        n_before = y.size * 3 // 4
        X[n_before:] = np.roll(X[n_before:], 1, axis=1)
        return X, y, n_before
    paths = sorted(folder.glob("pendigits.csv*"))
    if not paths:
        raise SystemExit(f"{folder} holds no pendigits.csv or pendigits.csv.gz.")
    frame, labels = read_table(paths[0])
    if labels.size <= FIRST_WRITERS:
        raise SystemExit(f"{paths[0]} must hold the training part and then the test part.")
    return as_numbers(frame), labels.to_numpy(), FIRST_WRITERS


def releases(args: argparse.Namespace) -> Iterator[tuple[float, np.ndarray, int]]:
    """For each seed, yield a certified limit, a stream's errors, and how many rows are calm."""
    X, y, n_before = shifted_data(args.folder)
    for seed in range(args.seeds):
        rng = np.random.default_rng(seed)
        train, held_out, calm = np.array_split(rng.permutation(n_before), 3)
        stream = np.append(calm, n_before + rng.permutation(y.size - n_before))
        model = RandomForestClassifier(random_state=seed).fit(X[train], y[train])
        limit = certify_model(model, X[held_out], y[held_out], delta=DELTA).bound
        yield limit, model.predict(X[stream]) != y[stream], calm.size


def draw(limit: float, wrong: np.ndarray, n_calm: int, path: Path) -> None:
    from matplotlib.figure import Figure

    monitor = RiskMonitor("error", limit, delta=DELTA)
    rows = [0]
    evidence = [1.0]
    for at in range(0, wrong.size, LOOK):
        monitor.update(*as_labels(wrong[at : at + LOOK]))
        rows.append(monitor.n_samples_)
        evidence.append(monitor.evidence_)
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    ax = figure.subplots()
    ax.axvspan(n_calm, wrong.size, color="0.92", label="After the shift")
    ax.semilogy(rows, evidence, label="evidence_")
    ax.axhline(1 / DELTA, color="C3", linestyle="--", label="1 / delta")
    if monitor.alarm_:
        at = monitor.alarm_at_
        ax.plot(at, 1 / DELTA, "o", color="C3", label=f"Alarm at row {at:,}")
    ax.set(xlabel="Labelled rows", ylabel=f"Evidence of an error above {limit:.2%}")
    ax.set_xlim(0, wrong.size)
    ax.legend(loc="upper left")
    figure.savefig(path)


def shift(args: argparse.Namespace) -> None:
    print("\nLabels from the shift to the alarm. A negative number is an alarm before it.\n")
    print_header("Seed", "Limit", "Error before", "Error after", "RiskMonitor", "MAPIE")
    for seed, (limit, wrong, n_calm) in enumerate(releases(args)):
        before = wrong[:n_calm].mean()
        after = wrong[n_calm:].mean()
        ours = our_alarm(wrong, limit) - n_calm
        peer = peer_alarm(wrong, limit) - n_calm
        print_row(
            str(seed),
            f"{limit:.2%}",
            f"{before:.2%}",
            f"{after:.2%}",
            f"{ours:,.0f}",
            f"{peer:,.0f}",
        )
        if args.picture and seed == 0:
            draw(limit, wrong, n_calm, args.picture)


def main() -> None:
    parts = {part.__name__: part for part in (gate, alarm, cost, shift)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, help="holds pendigits (default: scikit-learn's digits)"
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--effort", type=float, default=1, help="a factor on the streams' number")
    parser.add_argument("--max-rows", type=int, default=20_000, help="cuts simulated streams short")
    parser.add_argument("--seeds", type=int, default=10, help="of the shift")
    parser.add_argument("--picture", type=Path, help="where to draw the first seed's evidence")
    args = parser.parse_args()
    with threadpool_limits(1):
        for chosen in args.only:
            parts[chosen](args)


if __name__ == "__main__":
    main()
