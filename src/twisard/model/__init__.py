"""What a model on RAMs holds, and how it scores a row."""
