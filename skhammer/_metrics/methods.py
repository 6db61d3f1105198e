"""The name of every way to bound a claim. Stored files hold them. docs/theory.md has the proofs."""

from .._stats.anytime import ANYTIME_BETTING, ANYTIME_BINOMIAL
from .._stats.differences import BUEHLER, CONDITIONAL, SEPARATE
from .._stats.gaffke import GAFFKE
from .._stats.tails import FRACTIONAL

BINOMIAL = "binomial"
CHERNOFF = "chernoff"
RATIO = "ratio"  # Gaffke's, for groups that differ in mass.
ANYTIME_RATIO = "anytime_ratio"
COMBINED = "combined"  # Independent binomial counts, which share the level at less than its split.
UNEVEN = "weighted"  # The same for a mean of rates, or else Hoeffding's bound on weighted rows.
BY_RANKS = "ranks"  # For the AUC on independent rows.
HANDS = "hands"  # Gaffke's, for the AUCs of small random samples that share no unit.
PAIRED = "paired"  # Gaffke's, for the difference of two ratios.
CHANCES = "chances"  # Gaffke's on a ratio, for rows that were sampled with known chances.
QUOTAS = "quotas"  # Betting on that ratio, for a fixed number of rows from each stratum.
DERIVED = "derived"  # It has no counts of its own.
TRIVIAL = "trivial"  # A check has taken the guarantee from this metric alone.
# Binomial inversion at every threshold at once, for one that was chosen on the rows that count.
UNIFORM = "uniform"  # The losses all lie on one side of it.
ANY_THRESHOLD = "any_threshold"  # They lie on both.
ALL_THRESHOLDS = "all_thresholds"  # It also decides which rows count.
EVERY_SUBGROUP = "every_subgroup"  # For a gap, whose extreme pair moves with the threshold.
# How a claim is proved where the threshold was chosen on the held-out rows.
ORDER_STATISTIC = "order_statistic"
FIXED_SEQUENCE = "fixed_sequence"
BAYES = "bayes"  # A precision, from the bounds on the recall and the false-positive rate.
HARMONIC = "harmonic"  # An F1, from the bounds on the precision and the recall.
COMPLEMENT = "complement"  # 1 minus a rate that the target claims by itself.
# After a transfer or a refit.
TRANSFER = "transfer"  # The kind of selection, and the method of its measurements.
CORNERS = "transfer_corners"  # That of its error, if the first step is joined by corners.

ANYTIME = ANYTIME_BINOMIAL, ANYTIME_BETTING, ANYTIME_RATIO
BY_HISTOGRAM = GAFFKE, RATIO, ANYTIME_BETTING, ANYTIME_RATIO
BY_RATIO = RATIO, ANYTIME_RATIO, HANDS, PAIRED  # With groups, these weigh each row.
BY_WEIGHTS = CHANCES, QUOTAS
UNDER_A_THRESHOLD = UNIFORM, ANY_THRESHOLD, ALL_THRESHOLDS, EVERY_SUBGROUP

# Every method, as a printout words it. A file that names any other is refused.
METHOD_NAMES = {
    BINOMIAL: "binomial inversion",
    CHERNOFF: "Chernoff",
    FRACTIONAL: "fractional bound",
    GAFFKE: "Gaffke's bound",
    RATIO: "Gaffke's bound on a ratio",
    COMBINED: "combined bounds",
    UNEVEN: "combined bounds",
    CHANCES: "weighted, Gaffke's bound",
    QUOTAS: "by strata",
    BY_RANKS: "from the ranks",
    HANDS: "Gaffke's bound on hands",
    PAIRED: "Gaffke's bound on pairs",
    BUEHLER: "Buehler's exact bound",
    CONDITIONAL: "conditional binomial, looser than Buehler's",
    SEPARATE: "two Chernoff bounds",
    TRIVIAL: "not guaranteed",
    DERIVED: "from the recalls",
    **dict.fromkeys(ANYTIME, "anytime bound"),
    **dict.fromkeys(UNDER_A_THRESHOLD, "at every threshold"),
    **dict.fromkeys((ORDER_STATISTIC, FIXED_SEQUENCE, BAYES, HARMONIC, COMPLEMENT), "by a target"),
    **dict.fromkeys((TRANSFER, CORNERS), "carried over"),
}
