"""The score of the default models, and its calibration."""
