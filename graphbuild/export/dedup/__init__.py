"""Which rows to keep, so that no two of them are linked and each other row is linked to one."""
