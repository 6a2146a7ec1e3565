"""Photos: decoding them, embedding them, and showing them."""
