"""Limits on the number of threads."""

import os

CPU_COUNT = os.process_cpu_count() or 1
MAX_WORKERS = min(CPU_COUNT, 4)  # each worker thread holds one decoded image
