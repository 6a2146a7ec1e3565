"""The experiments of both papers, one command each: ``python -m reproductions.NAME``. See docs/papers.md."""
