"""Any table to typed columns and numeric rows, with their labels, hashes and samples."""
