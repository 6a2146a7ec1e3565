"""Smith's method: rows -> features -> projection -> integer codes -> a known or a latent class.

C. B. Smith, "Machine Learning despite Unknown Classes". Arrays in and arrays out: labels and tables are
the business of :class:`twisard.LatentClassifier`.
"""
