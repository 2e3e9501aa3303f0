"""The sizes at which the GPU kernels change their ways.

They were set on Hopper GPUs, with the cases of asv/compare_gpu.py that the comments name.
"""

# embedding and both expands. One store a thread loses a quarter on the expands.
GATHER_THREADS = 256
GATHER_ITEMS = 4
# index_sample. More would take registers from the threads that hide the ids' latency.
PICKS_PER_THREAD = 16
PICKS_PER_STORE = 8
# A row of this many wide stores can afford a slow one at its end. Not tuned.
RAGGED_VECTORS = 128

# embedding. Ids are checked by a kernel of their own if the result is this large, and this many
# times their size. The cut-offs are not tuned.
CHECK_ASIDE_BYTES = 16 << 20
CHECK_ASIDE_RATIO = 8
CHECK_ITEMS = 8

# softmax 1048576x32 and 98304x1024: the fewest vectors and the most values that a thread holds.
ALONG_THREADS = 128
ALONG_ITEMS = 2
ALONG_VALUES = 32
# The longest row in registers, if its length allows 16-byte accesses and if not.
REGISTER_LENGTH = 8192
ODD_REGISTER_LENGTH = 2048

# softmax on axis 1. A thread holds twice the values if that saves a second pass.
ACROSS_THREADS = 256
ACROSS_VECTOR = 4
ACROSS_VALUES = 24

# softmax 8192x50257 and 4096x151936. The largest piece of which a multiprocessor holds two:
# smaller ones lose more at the cluster's barrier than they gain in overlap.
SHARED_PIECE_BYTES = 110 << 10
SHARED_THREADS = 256
SHARED_VALUES = 128  # With more than this for each thread, twice the threads.
LARGEST_CLUSTER = 8  # The most that CUDA promises on every GPU that has clusters.

MERGE_THREADS = 256
