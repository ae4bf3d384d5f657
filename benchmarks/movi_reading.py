"""How long a MOVi split takes to parse, and to open once cached. Usage: python benchmarks/movi_reading.py"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from amodalbench.catalog import clear_caches
from amodalbench.data.reading import read_dataset

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from official_layouts import picture, write_movi_video

VIDEOS = 12  # few enough for one process, whose CPU time we can read


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        os.environ["AMODALBENCH_WORK"] = name
        split = Path(name) / "test"
        pictures = [picture(0, t, 256, 256) for t in range(24)]
        write_movi_video(split / "0", pictures)
        for video in range(1, VIDEOS):
            (split / str(video)).symlink_to("0")
        np.save(split / "instance_list.npy", [f"{video}-{k}" for video in range(VIDEOS) for k in range(3)])
        files = VIDEOS * len(list(split.glob("0/segmentation_*")))
        seconds = []
        for label in ("parsed", "cached"):
            start = time.process_time()
            clear_caches()
            read_dataset(split)
            seconds.append(time.process_time() - start)
            print(f"{label}: {files / seconds[-1]:,.0f} mask files per CPU-second")
        print(f"the cache is {seconds[0] / seconds[1]:.0f} times faster")


if __name__ == "__main__":
    main()
