"""The expression language that every stage shares: its nodes, and one record for each function and form."""
