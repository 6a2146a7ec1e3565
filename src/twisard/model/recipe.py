"""Every tuned constant of the default models, with its reason."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    """How the default models are planned and scored. Only training rows had a part in choosing the values."""

    compact: bool = False
    """Whether constants are rounded to take fewer bytes, as in a model with a ``max_size``."""

    # The rows that choose the encoding.
    fewest_for_views: int = 200
    """A table with fewer distinct rows can't spare any for calibration, and gets only the column view."""
    many_gaps: float = 0.35
    """A small table with a larger share of empty cells has half of its rows held out. Rows that had a part in
    the imputation would score too well, and make the rate look lower than it is."""
    fewest_held_out: int = 200
    """A third of the rows are held out to calibrate, but at least this many, for p-values in steps of 0.005.
    """
    fewest_planning_rows: int = 50
    """If fewer rows would be left to choose the encoding, none are held out: their directions are noise."""
    most_planning_rows: int = 12_000
    """The most rows that choose the encoding. More cost time, and hardly change the directions."""
    centroid_rows: int = 4000
    """The number of rows from which the imputation centroids are computed, which is enough to place them."""
    most_centroids: int = 128
    """The limit on the number of imputation centroids."""
    rows_per_centroid: int = 8
    """The mean rows for each centroid. Nearly every one then has the three that keep it from revealing
    a row."""

    replanning_growth: float = 1.25
    """A stream is planned again when its rows or classes grow by this factor. In all, that costs five plans.
    """
    outgrowing_growth: float = 4.0
    """A model that keeps its plan reports that it has outgrown it once it has grown by this factor."""

    # Column scales.
    most_trimmed: int = 3
    """The extreme values that a column's range ignores at each end, so that a typing error doesn't stretch
    it."""
    trimmed_one_in: int = 20
    """At most one value in this many is trimmed, since a column's few unusual values may be all that it has.
    """
    outlier_one_in: int = 2000
    """One more value is trimmed for each this many rows, since a larger table has more outliers."""
    skew_weight: float = 0.3
    """Scales the distance from a column's end at which its logarithmic scale starts. The nearer the column's
    mean is to that end, the shorter the distance."""
    bulk_weight: float = 0.1
    """That distance is lengthened by this share of the column's bulk, so that noise is not magnified. The
    bulk is the distance from the median within which nine values in ten lie."""
    heavy_core: float = 0.005
    """A column is heavy-tailed if a quarter of its values lie this close to its mode, in ranges, and it also
    meets ``heavy_bulk``."""
    heavy_bulk: float = 0.3
    """The bulk, in ranges, below which a column that meets ``heavy_core`` is heavy-tailed."""
    heavy_mean: float = 4.0
    """A column is also heavy-tailed if its mean is over this many bulks from both ends of its range."""
    tail_rows: int = 2000
    """With fewer rows than this, ``heavy_core`` and ``heavy_bulk`` are relaxed, as less of a tail shows."""
    most_relaxation: float = 4.0
    """The largest factor by which they are relaxed."""
    fewest_for_ranges: int = 5
    """With fewer rows than this, a wide table's ranges are widened. Some of its columns would have a tiny
    range by chance, and no new row would match."""
    many_columns: int = 32
    """The columns that make a table wide for that purpose. Each range is then at least twice the median one.
    """
    constant_share: float = 0.1
    """Constant columns together get this share of the others' wires, since they can only show what is new."""

    # Views.
    neighbours: int = 3
    """The noise is measured by each row's differences from this many nearest neighbours in its class."""
    most_paired: int = 4000
    """The most rows among which neighbours are sought. The search takes time in proportion to this."""
    most_anchors: int = 1500
    """The most rows of a class whose neighbours are sought. The search takes time in proportion to this too.
    """
    fewest_pairs: int = 30
    """The fewest pairs of neighbours for a linear view, since fewer can't estimate a covariance."""
    widest: int = 1024
    """A table with more channels is first reduced, since finding eigenvectors takes cubic time."""
    reduced_width: int = 256
    """The number of components that such a table is reduced to."""
    directions: int = 64
    """The most directions in the linear view."""
    directions_for_many: int = 96
    """The most directions if there are more classes than ``directions``."""
    one_class_directions: int = 128
    """The most directions in a model of one class."""
    least_signal: float = 0.05
    """A floor on each direction's signal. None is dropped altogether, since a new class may differ along it.
    """
    linear_shrinkage: float = 0.2
    """How far the noise covariance is shrunk toward a sphere. Otherwise directions that have little noise by
    chance would dominate."""
    quiet_category: float = 0.02
    """A category that changes within a class less often than this adds no noise to speak of."""
    category_signal: float = 15.0
    """A categorical column has its full weight once one in this many of its changes can be predicted."""

    # RAMs.
    n_rams: int = 96
    """The number of RAMs. More add little to the head's accuracy, and the file grows in proportion."""
    one_class_rams: int = 128
    """A model of one class gets more RAMs, since it has no head and its entries need no label."""
    key_bits: int = 32
    """The bits kept of each key. With 100,000 addresses in a RAM, one new address in 43,000 is a false hit.
    """
    resolution: int = 255
    """The thermometer's highest level, which is the most that fits in a byte."""
    most_entries: int = 23_000
    """Addresses are shortened until each RAM is expected to have at most this many entries, for 0.8 MB in
    all."""
    group_cost: int = 3
    """With groups, ``most_entries`` is divided by this. Counting each group apart as well takes about this
    many times the memory."""
    shortest: float = 1 / 3
    longest: float = 3.0
    """Address lengths run from ``shortest`` to ``longest`` times the centre, so that matching falls with the
    logarithm of distance. The centre is the length at which a new known row matches half of the time."""
    one_class_shortest: float = 0.15
    one_class_longest: float = 2.0
    """The same two multiples for one class. It has no head to fall back on, and shorter addresses keep
    unusual known rows from matching nothing."""
    longest_centre: int = 40
    """The limit on the centre. Longer addresses gain nothing measurable, and nearly double a dense table's
    entries."""
    one_class_longest_centre: int = 64
    """The limit on the centre in a model of one class."""
    blind_centre: int = 16
    """The centre that is used if no class has two rows, so that nothing shows how far apart its rows lie."""
    trial_rams: int = 4
    """The RAMs in each trial of an address length. A few suffice, as each is averaged over thousands of rows.
    """

    # The head's metric.
    fewest_metric_directions: int = 64
    metric_directions_per_class: int = 3
    most_metric_directions: int = 128
    """What a wide table has beyond a few directions for each class is mostly noise, and costs time."""
    variance_floor: float = 0.3
    """Of the mean variance, added to each: standardising must not blow up a column that hardly varies."""
    relevance_floor: float = 0.1
    """Of the mean relevance, added to each: an unknown class may differ where the known ones don't."""
    chooses_shrinkage: bool = True
    metric_shrinkage: float = 0.8
    """Of the mean variance within classes, added in each direction before whitening; more with few rows."""

    # The head.
    most_landmarks: int = 1024
    """Fitting the regression costs their square. A model of more classes has one each, and no regression."""
    landmark_cells: int = 2**16
    """Landmarks times directions: so many multiplications for each row."""
    rows_per_landmark: int = 16
    """On average, at most. More rows would cost time, and move the means little."""
    ridge_penalty: float = 0.025
    """From 0.01 to 0.3 makes little difference."""
    ridge_jitter: float = 1e-3
    """A plain penalty beside the kernel's own, which keeps the weights small enough for float32."""
    class_balance: float = 0.9
    """A row weighs as its class's size to minus this power, so that a small class is not regressed away."""
    most_regressed: int = 8192
    """The Gram matrix of these rows is the cost of fitting."""

    # The forest.
    has_forest: bool = True
    n_trees: int = 48
    """Twice as many gain about 0.001 in OSCR on business tables, at twice the time for each row."""
    tree_leaves: int = 384
    tree_rows: int = 4096
    """The most leaves of a tree, and rows that it is grown on. They bound its size and its time."""
    most_tried: int = 16
    """A split tries a quarter of the columns, up to so many, or their square root if that is more."""
    tree_focus: float = 0.3
    """This share of those are drawn by their gain in earlier trees, to find the few columns that decide."""
    least_forest_gain: float = 0.005
    """The forest is left out unless it lowers the held-out loss by so many nats a row, or by a quarter.
    A gain of under two nats in all may be chance."""

    # The layer. The first five are the weights of the score.
    matching_weight: float = 1.2
    """For a match in every RAM."""
    closeness_weight: float = 0.35
    """About what matching loses when the distance grows e-fold, so that the two have an equal say."""
    ridge_weight: float = 0.3
    votes_weight: float = 0.35
    """These two are sure of a class even far from its rows, so they count mostly through the probability."""
    confidence_weight: float = 0.29
    """For each halving of the probability. Rows of a new class often fall between two known ones."""
    trusted_width: float = 6.0
    """Matching says little of few rows in many columns, and has half its weight at (columns / this)**2."""
    prior_logits: float = 9.0
    """Before they are fitted, the logits are about so many times the score, as is usual afterwards."""
    layer_penalty: float = 2.0
    """How firmly the logits' weights are drawn toward those. It matters only among a few dozen rows."""
    size_bias: float = 2.0
    """Before the fit, with few examples, a class's logit falls by this times the logarithm of its size."""
    small_class: int = 20
    """A smaller class counts in the layer as if it had so many rows, and has its bias raised."""
    matching_alone: bool = False
    """Whether there is no layer, as in format 1."""

    # Penalties.
    invariant_penalty: float = 2.0
    """For changing a constant column, or an odd length: more than matching can make up for."""
    fewest_agreeing: int = 19
    """Fewer equal values can't show that a change has a chance of under 5%."""
    common_changes: float = 0.004
    """If this share of rows change a constant column, as in sparse tables, a change costs nothing."""
    least_length_range: float = 0.05
    """As a share of the length. Rows scaled to one length still differ once they are rounded."""
    length_rows: int = 50
    """Fewer rows show less of the range of lengths, and the margin grows to match."""
    marginal_weight: float = 0.3
    """For one class, the cost of values in unused stretches of their columns. 0.1 to 0.4 does as well."""
    fewest_for_marginals: int = 20
    """With fewer rows, the used bins would come close to listing them."""
    marginal_prior: float = 20.0
    """Mean steps added to a column's held-out distances: the next whole number is no surprise in a count."""
    mahalanobis_weight: float = 0.3
    """For one class, the cost of each doubling of the squared distance. Spectra need at least this."""
    most_components: int = 64
    """Enough for all the columns of a chemical process, and they bound the time for each row."""
    covariance_ridge: float = 1e-4
    """Added to each variance of standardised columns. Below it, a direction is rounding and not a law."""
    suspect_share: float = 0.025
    """Of a detector's training rows: half the usual rate, so that what resembles them is still rejected."""

    # Calibration.
    most_calibration_rows: int = 16_384
    """Of the kept rows: with a head, half calibrate and half shape it."""
    assured_rows: int = 64
    """Rows of each class that are used whatever their hashes."""
    fewest_shaping: int = 12
    """A class with fewer calibration rows is judged by all its rows, and with fewer others spares none."""
    fewest_to_spare: int = 2000
    """A smaller table needs all its rows for landmarks, and is cheap to fit several times."""
    folds: int = 5
    """Each fold's head has four fifths of the landmarks' rows, which errs a little on the safe side."""
    lead_cap: float = 1.5
    """With matching alone, the lead over a rival counts up to so many standard deviations."""
    class_weight: float = 0.75
    """The share of its lower support that a loose class is forgiven. All of it would draw in unknown rows."""
    prior_rows: int = 8
    """A small class's typical support is drawn toward that of all, by the weight of so many rows."""
    usual_rate: float = 0.05
    tail_prior: float = 0.05
    """A spread of scores that weighs as one of them: the noise in a matching. A few may tie by chance."""
    strangers_rejected: float = 0.93
    """With one row a class, the usual rate turns away this share of strangers. More would cost known rows."""
    most_group_doubt: float = 0.025
    """The highest floor on p-values from few groups: half the usual rate, so that they can still reject."""
    bound_margin: float = 4.0
    """A value so many ranges outside the classes' range makes its row unknown..."""
    bound_rows: int = 100
    """...and further in proportion where fewer rows than this showed the range."""

    # Rows that are not independent.
    discrete_copies: int = 5
    """Data can be discrete only if the median row occurs so often..."""
    discrete_values: int = 12
    """...no numeric column has more values than this..."""
    filled_grid: float = 0.6
    """...and there are rows enough for every combination, or this share of a row's next ones occur."""
    patterned_copies: int = 50
    """A few rows of such columns that each occur so often are patterns, and no resampled table."""
    rarest_share: float = 0.01
    """Of discrete training rows: the rarest are outliers to ``fit_predict``, although they have copies."""
    n_probes: int = 512
    """Rows that are probed for dependence. Enough to tell a share to within a few points."""
    significance: float = 1e-3
    """The chance, at most, that independent rows show what is taken for dependence."""
    dependent_share: float = 0.25
    """If fewer rows have a near copy, or their nearest row close by in time, ignoring that adds under a third
    to the rate. Rows that agree exactly in most columns are common, and count only if fewer lack a copy."""


FOR_VECTORS = Recipe(
    fewest_metric_directions=512,
    most_metric_directions=512,
    landmark_cells=2**19,
    relevance_floor=3.0,
    metric_shrinkage=3.0,
    chooses_shrinkage=False,
    closeness_weight=0.5,
    has_forest=False,
)
"""For rows of nothing but text and photos. An embedder makes all directions count, and a new class differs
most in those that the known ones don't use. So the head keeps them all and bends them little, at a cost that
is small beside the embedder's. No single direction decides a class, so trees would find nothing."""

FOR_SPARSE = replace(
    FOR_VECTORS,
    matching_weight=0.1,
    closeness_weight=0.2,
    relevance_floor=0.3,
    variance_floor=3.0,
    ridge_penalty=0.4,
    class_weight=0.3,
)
"""For the vectors of sparse rows. Distances in the sketch are mostly noise, and so is matching. The
regression has most of the say, with a penalty that keeps it from fitting that noise. The metric favours the
numbers that tell the classes apart. A loose class is forgiven little, since unknown rows look like it."""
