"""A default model as one C header. The runtime is in ``runtime/``, and Python writes only the constants."""
