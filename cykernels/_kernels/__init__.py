"""Each op whole: its checks, its plan and its prange, with the entry first."""
