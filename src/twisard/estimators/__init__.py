"""The public estimators, and the chain of base classes that they share.

``Model`` (base) has the columns and ``save``. ``RamModel`` (ram_model) adds the counts, and every way of
changing them. ``RejectingModel`` (rejecting) adds a calibration, and with it explanations and discovery.
``DefaultModel`` (default) adds what rests on p-values: alarms, recalibration, a size bound and the C header.

Every method without a leading underscore is public. What other packages need besides is a function in the
module of the class, such as ``ram_model.fitted_model``, which gives the fitted model as a plain value.
"""
