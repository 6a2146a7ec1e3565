"""A model over HTTP, and the page for reviewing its unknown rows. Needs the extra `serve`."""
