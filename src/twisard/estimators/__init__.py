"""The scikit-learn estimators, which join an encoding, a memory and a decision."""
