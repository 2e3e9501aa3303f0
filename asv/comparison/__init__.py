"""The parts of compare.py: the peers, the speed of memory, and the processes that time them."""
