"""What all sources share: their options, their batches of records, and the checks on a record."""
