"""The staged matrix, and the scratch files that hold other tables with a row for each node."""
