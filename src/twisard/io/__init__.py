"""Files: the tables that users bring, and the model file."""
