"""What every source gives: batches of IDs and vectors, and the rules that a record must meet."""
