"""The rejected rows that wait for a person, and what that person does with them."""
