"""What a model has learned, in a form that adds and subtracts exactly."""
