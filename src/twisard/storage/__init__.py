"""The model file: its container, its fields, its versions and their migrations."""
