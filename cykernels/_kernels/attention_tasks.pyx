"""How attention is cut into tasks. It depends only on the shapes, and not on the threads.

The order is by batch, sequence, head, block of queries and part of the keys, so that tasks which
follow each other read the same keys.
"""

cimport cython
from libc.stdint cimport int64_t

from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport ceil_div, round_up

cdef enum:
    QUERY_BLOCK = 64
    ENOUGH_TASKS = 64  # With fewer blocks of queries, long keys are cut into parts.
    MIN_PART_KEYS = 512


cdef Tasks plan_tasks(
    const Py_ssize_t *out_shape, const Py_ssize_t *key_shape, const int64_t[::1] starts,
    bint is_causal,
):
    """The shapes are (batch, head, row, column). Without `starts`, there is one sequence."""
    cdef Tasks tasks = Tasks.__new__(Tasks)
    cdef int64_t n_heads = out_shape[1], n_queries = out_shape[2], length, longest = 0
    tasks.is_causal, tasks.n_extra_keys = is_causal, key_shape[2] - n_queries
    tasks.n_sequences = 1 if starts is None else starts.shape[0] - 1
    tasks.lists = new_workspace(1, 2, tasks.n_sequences + 1, 8, True)
    tasks.starts = <int64_t *>tasks.lists.buffer(0, 0)
    tasks.first_blocks = <int64_t *>tasks.lists.buffer(0, 1)
    tasks.starts[0] = tasks.first_blocks[0] = 0
    for i in range(tasks.n_sequences):
        tasks.starts[i + 1] = n_queries if starts is None else starts[i + 1]
        length = tasks.starts[i + 1] - tasks.starts[i]
        tasks.first_blocks[i + 1] = tasks.first_blocks[i] + ceil_div(length, QUERY_BLOCK)
        n_keys = max(length + tasks.n_extra_keys - (length - 1) / 2.0 * is_causal, 1)
        tasks.n_pairs += length * n_keys * n_heads * out_shape[0]
        longest = max(longest, length)

    # Where the queries are few, the heads that share their keys fill up a block.
    tasks.n_groups, tasks.group_size = key_shape[1], n_heads // key_shape[1]
    tasks.tasks_per_group = ceil_div(tasks.group_size, max(QUERY_BLOCK // longest, 1))
    tasks.heads_per_task = ceil_div(tasks.group_size, tasks.tasks_per_group)
    tasks.max_rows = tasks.heads_per_task * min(longest, QUERY_BLOCK)
    cdef int64_t n_blocks = tasks.first_blocks[tasks.n_sequences]
    n_blocks *= out_shape[0] * tasks.n_groups * tasks.tasks_per_group
    mean_keys = <int64_t>(tasks.n_pairs / (out_shape[0] * n_heads * n_queries))
    tasks.n_parts = max(min(ENOUGH_TASKS // n_blocks, mean_keys // MIN_PART_KEYS), 1)
    tasks.count = n_blocks * tasks.n_parts
    return tasks


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class Tasks:
    cdef Task task_at(self, int64_t number) noexcept nogil:
        cdef Task task
        cdef int64_t part, block, n_head_blocks = self.n_groups * self.tasks_per_group
        place, part = number // self.n_parts, number % self.n_parts
        per_batch = n_head_blocks * self.first_blocks[self.n_sequences]
        task.batch, in_batch = place // per_batch, place % per_batch

        sequence = last_at_most(self.first_blocks, self.n_sequences, in_batch // n_head_blocks)
        start, end = self.starts[sequence], self.starts[sequence + 1]
        n_blocks = ceil_div(end - start, QUERY_BLOCK)
        in_sequence = in_batch - n_head_blocks * self.first_blocks[sequence]
        # The last block comes first, because under the causal rule it takes the longest.
        head_block, block = in_sequence // n_blocks, n_blocks - 1 - in_sequence % n_blocks
        block_size = round_up(ceil_div(end - start, n_blocks), MAX_LANES)
        task.query = start + block * block_size
        task.n_queries = min(block_size, end - task.query)

        task.key_head = head_block // self.tasks_per_group
        in_group = head_block % self.tasks_per_group * self.heads_per_task
        task.head = task.key_head * self.group_size + in_group
        task.n_heads = min(self.heads_per_task, self.group_size - in_group)

        end += self.n_extra_keys
        task.visible_end = task.query + self.n_extra_keys + 1 if self.is_causal else end
        n_keys = max(min(end, task.visible_end + task.n_queries - 1) - start, 0)
        task.key = start + n_keys * part // self.n_parts
        task.end_key = start + n_keys * (part + 1) // self.n_parts
        return task


cdef int64_t last_at_most(const int64_t *values, int64_t count, int64_t limit) noexcept nogil:
    """The place of the last of the sorted `values` that is at most `limit`."""
    cdef int64_t place = 0
    while count > 1:
        place += count // 2 if values[place + count // 2] <= limit else 0
        count -= count // 2
    return place
