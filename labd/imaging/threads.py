"""The threads that work on files, shared so that overlapping calls do not oversubscribe the cores."""

import os
from concurrent.futures import ThreadPoolExecutor

import cv2

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_MEMORY_GIB = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2**30 if hasattr(os, "sysconf") else 0

FILES_AT_ONCE = min(CORES, max(16, _MEMORY_GIB // 2))
"""Each file in flight holds a network's working memory; cores beyond these join in on the same files."""

# One file to a core is faster than every core on one file, so OpenCV's own threads would only compete.
POOL = ThreadPoolExecutor(FILES_AT_ONCE, "file", initializer=cv2.setNumThreads, initargs=(0,))
