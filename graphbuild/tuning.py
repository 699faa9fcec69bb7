"""The sizes in which work is cut up. They are not settings, and no graph's edges depend on them.

Only under a recall target can they change which edges are missed. Tests pass small sizes, so that
a small input takes every path that a large one does.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # Reading. A batch is large enough that Python's work on it, on one thread, is a small share.
    batch_bytes: int = 4 << 20
    batch_rows: int = 1 << 16
    span_bytes: int = 32 << 20  # The most of an input that one task reads.
    plain_bytes: int = 2 << 20  # A span that native code copies alone stays in the CPU's cache.
    chunk_bytes: int = 1 << 19  # One read of a stream that may be compressed.
    page_bytes: int = 2 << 20  # A page of IDs, which becomes a row group of nodes.parquet.
    opening_bytes: int = 16 << 10  # Opening a local file takes as long as reading this much.
    least_hash_bytes: int = 1 << 16  # For finding repeated IDs, however small the budget.
    sum_values: int = 1 << 19  # Summed at once for `center`. It moves the mean's last bits.

    # Searching.
    code_width: int = 0  # 0 leaves it to the planner.
    fine: bool | None = None  # Whether there are fine codes; None leaves it to the planner.
    cells: int = 0  # 0 leaves their number to the planner.
    coarse: bool = False  # Whether those `cells` have a coarse level.
    family: str | None = None  # The only family of hashes that the planner may choose.
    early_keys: int = 16  # Words of each node's LSH keys that are also kept apart: one cache line.
    swept_bytes: int = 256 << 20  # With so many bytes of rows, LSH may score its candidates last.
    lot_pairs: int = 1 << 20  # Of those candidates, sorted or scored at once.
    group_rows: int = 2048  # The kernels take no more.
    tasks: int = 128
    smallest_task: float = 2e8  # In cycles. Below this, a task's own files cost too much.
    list_entries: int = 1 << 18  # In all the neighbour lists that a task builds at once.
    fitted_rows: int = 16_384  # A smaller segment of a kept index has no axes and no cells.
    map_tables: bool = True  # False reads every table from disk, as if the budget had no room.

    # Reaching a recall target.
    aim: float = 0.5  # The share of the allowed misses to plan for; the rest is the audit's margin.
    list_aim: float = 0.78  # The same for lists, whose misses vary less from node to node.
    leaves: bool | None = None  # Whether lists come from leaves; None leaves it to the planner.
    working_rows: int = 0  # The most rows or shortlists that are read at once; 0: all that fit.
    unsaved_cycles: float = 4e11  # After so much work on shortlists, they are saved for a resume.
    audit_nodes: int = 1024  # The fewest that an audit samples.
    small_audit: float = 3e9  # Cycles that an audit may always take.
    top_ups: int = 3  # After this many, the search is finished exactly.

    # Writing and exporting.
    row_group_edges: int = 1 << 19
    part_bytes: int = 256 << 20  # A task starts another file after this much.
    read_back_bytes: int = 128 << 20  # A graph up to this size is read again before it appears.
    band_entries: int = 1 << 21  # Matrix entries that one thread sorts at once.
    text_bytes: int = 2 << 20  # Of a TSV, formatted at once.
    dedup_edges: int = 1 << 23  # Held by the first pass of `dedup`. Each later pass holds more.
    dedup_copies: int = 32  # A vector that occurs more often is searched for only once.
    dedup_crowding: float = 32.0  # With more edges than this for each row, it looks for crowds.
    dedup_block: int = 128  # The most rows of crowds that are all compared with each other.
    lease_seconds: float = 3.0  # Between two renewals of an output's lease.
