"""The model's files: their container, their fields, their versions and migrations.

``container`` has the version, the checksum and the packing of arrays, and ``pair`` has the order of writing.
Keys, fingerprints and category codes are hashes, so the functions that make them are part of the format. This
is format 3. Format 2 has no layer, forest, suspects, figures or recent rows, and of examples only
``kept_examples``: the beginnings of texts, and the paths of photos.
Format 1 is one file, with no packing, row hashes, recipe or summaries.

Fields of the header
--------------------
estimator, parameters   the public class name, and its constructor's arguments
schema, classes         the columns, their kinds and embedders, and how they are read; the class labels
metadata                ``metadata_``: the command line's label and group columns
categories              the text of the categories that explanations may name
state_checksum          which state file belongs to this model
kept_categories         in the state file: the text of the categories of the rows that it holds
taught                  in the state file, if there are any: how many examples were taught, and the last
lesson

Arrays of the model file
------------------------
recipe                  the constants that differ from the default models' usual ones, as JSON
encoding.channels.*     the columns with a flag for gaps, the imputation centroids (profiles), the most gaps;
                        from_few_rows if the encoding was chosen from under three distinct rows
encoding.views.*        column scales (warp) and the linear map; from format 1, landmarks and mixing
encoding.cuts.*         the thermometer: low, span, resolution
wiring.*                each wire's channel and cut, where each RAM's wires start, and key_bits
held_out, chosen_for    the fingerprint below which a row can calibrate; the rows and classes planned for
counts, level_sums      the rows of each class, non-targeted ones last; DRASiW's sums
small_classes, thinly_kept
                        if there are any: the classes of under three distinct rows, and of so few kept rows
n_kept_rows, grouped, declared
                        the size of the sample; whether there are groups; negative numbers that are classes
memory.*                keys and labels, sorted by RAM, key and class, and each RAM's start; WiSARD's counts
calibration.*           the head, forest, layer, suspects, penalties, offsets and outer bound; the reference
                        scores and their basis; the known scores with their classes and confidences; the
                        figures; ``size`` is a ``max_size`` and the RAMs that fit it
thresholds.*            TWiSARD's thresholds and leave-one-out histograms
summaries.*             each class's cluster means, usual ranges and category counts

A ``LatentClassifier`` has instead the arrays of its stages: features, projection, decision, cells, classes.

Arrays of the state file
------------------------
memory.counts           how many rows have each address
non_targeted_sums       DRASiW's sums for non-targeted rows
by_group.*              the memory with each group apart, if there are groups
ledger                  the row hashes: each learned row's class and a 48-bit hash
sample.*                rows, hashes, labels, groups, copies, places in a series, and each class's cutoff
recent.*                the same for the rows that were given to ``recalibrate``
fair.*                  the hashes of rows that were learned for being rejected, and the latest streak of them
suspects                the hashes of a detector's most isolated rows
examples.*              as JSON, each example's ID, texts and cells, the pins and the history; the copies of
                        photos, end to end; the pinned rows that the sample lacks
provisional             whether the model may still choose its encoding again

With a ``max_size`` the model file may hold only the first RAMs, and no summaries or level sums. The state
file then has those arrays whole, and takes precedence. Summaries are made again from its sample. It
has the level sums too if a class is small, since the model file has zeros for those that it doesn't need.
"""
