"""Every tuned constant of the default models, with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """How the default models are planned and scored. Only training rows had a part in choosing the values."""

    # The rows that choose the encoding.
    fewest_for_views: int = 200
    """Fewer distinct rows can't spare any for calibration, and get only the column view."""
    fewest_held_out: int = 200
    """A third of the rows calibrate, but at least so many, for p-values in steps of 0.005."""
    fewest_planning_rows: int = 50
    """Directions from fewer rows are noise."""
    most_planning_rows: int = 12_000
    """More rows cost time, and hardly change the directions."""
    profile_rows: int = 4000
    """Enough to place the profiles that fill gaps."""
    most_profiles: int = 128
    rows_per_profile: int = 8
    """So that nearly every profile has the three rows that hide each other."""

    # Column scales.
    most_trimmed: int = 3
    """Extremes that a column's range ignores at each end, so that a mistyped value doesn't stretch it."""
    trimmed_one_in: int = 20
    """No more than one value in so many, since a column's few unusual values may be all that it has."""
    outlier_one_in: int = 2000
    """A larger table has more wild values, and one more is ignored for each so many rows."""
    skew_weight: float = 0.3
    """The nearer a column's mean is to one end, the sooner the logarithm sets in from that end..."""
    bulk_weight: float = 0.1
    """...but not within this share of the bulk of its values, or noise would be magnified."""
    heavy_core: float = 0.005
    """A column is heavy-tailed if a quarter of its values lie this close to its mode, in ranges..."""
    heavy_bulk: float = 0.3
    """...and nine in ten within this share of its median, or else if..."""
    heavy_mean: float = 4.0
    """...its mean is this many bulks from either end."""
    tail_rows: int = 2000
    """Fewer rows show less of a tail, and the two shares above are relaxed..."""
    most_relaxation: float = 4.0
    """...by at most this factor."""
    constant_share: float = 0.1
    """Constant columns can only tell what is new, and together get this share of the others' wires."""

    # Views.
    neighbours: int = 3
    """A row's differences from so many neighbours in its class measure the noise."""
    most_paired: int = 4000
    most_anchors: int = 1500
    """Finding neighbours takes time in proportion to these two."""
    fewest_pairs: int = 30
    """Fewer can't estimate a covariance."""
    widest: int = 1024
    reduced_width: int = 256
    """A wider table is first reduced to so many components, as eigenvectors take cubic time."""
    directions: int = 64
    directions_for_many: int = 96
    """With more classes than ``directions``."""
    one_class_directions: int = 128
    least_signal: float = 0.05
    """No direction is dropped altogether, since a new class may differ along it."""
    linear_shrinkage: float = 0.2
    """The noise is drawn toward a sphere, or directions that are quiet by chance would dominate."""
    kernel_shrinkage: float = 0.003
    kernel_width: float = 0.75
    """The squared distance between typical rows in the linear view, which sets the kernel's reach."""
    fewest_landmarks: int = 256
    most_landmarks: int = 768
    """Two for each channel between these: a wide table pays more for its linear view, and can afford more."""
    one_class_linear_share: int = 3
    """One class has no rival to tell its useful columns by, and its whitened view gets so many more RAMs."""

    # RAMs.
    n_rams: int = 512
    resolution: int = 255
    """The most levels that fit in a byte."""
    most_entries: int = 12_000_000
    """Addresses are shortened until the rows are expected to make so many counts: about 0.4 GB."""
    group_cost: int = 3
    """Counting each group apart as well takes about so many times the room."""
    ladder_spread: float = 3.0
    """Address lengths run from the centre divided by this to the centre times this."""
    longest_centre: int = 64
    blind_centre: int = 16
    """The centre where no class has two rows, so that nothing tells how far apart they lie."""
    trial_rams: int = 4
    """Enough to find the centre, as each is averaged over thousands of rows."""

    # The score.
    lead_weight: float = 0.75
    """The lead over the next class marks down a row that lies between classes..."""
    lead_cap: float = 1.5
    """...up to so many standard deviations of matching, or a row would pass because no rival is near."""
    class_weight: float = 0.25
    """The share of a class's typical matching that is made up for. All of it would favour loose classes."""
    prior_rows: int = 5
    """A small class's typical matching is drawn toward that of all, by the weight of so many rows."""
    usual_rate: float = 0.05
    worst_class_rate: float = 0.2
    """A class that would lose more of its rows at the usual rate is lifted, so that it can still be named."""
    fewest_to_lift: int = 9
    """Fewer rows can't show a fifth of the class."""
    discrete_copies: int = 5
    """Where the median row occurs so often, the data are discrete, and new rows will be repeats too."""
    most_table_repeats: int = 10
    fewest_repeated_rows: int = 10
    """A factor common to the rows' counts means a repeated table, up to this and among so many rows."""
    most_group_doubt: float = 0.025
    """The highest floor on p-values from few groups: half the usual rate, so that they can still reject."""
    bound_margin: float = 4.0
    """A value so many ranges outside the classes' range makes its row unknown..."""
    bound_rows: int = 100
    """...and further in proportion where fewer rows than this showed the range."""
