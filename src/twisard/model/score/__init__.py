"""The default models' score: its terms, and the layer that combines them.

A classifier has four terms for each row and class: matching, closeness and regression from the ``head``, and
the votes of the ``forest``. The ``layer`` turns them into probabilities and one score. A detector has its
matching alone. Both lose ``penalties`` for what is odd about a row's values whatever its class.

Each term's file has the code that fits it and the code that applies it. The arithmetic of the second is
written out in one order, so that no score depends on its batch and the C runtime can give the same.
"""
