import numpy as np
import pytest
from PIL import Image
from predict_files import SIZE, paletted, split_bar


@pytest.fixture
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (*SIZE, 3), np.uint8)).save("photo.png")
    Image.fromarray(split_bar()).save("mask.png")
    return tmp_path / "photo.png"


@pytest.fixture
def video(photo, tmp_path):
    """Frames 1, 2, 10 and 11. Object 1 is absent from the second, and the last has no mask file."""
    for folder in ("frames", "masks"):
        (tmp_path / folder).mkdir()
    for number in (1, 2, 10, 11):
        Image.open(photo).save(f"frames/{number}.JPG")
    (tmp_path / "frames" / "._1.JPG").write_text("a Mac's leftover")
    for number in (1, 2, 10):
        numbers = split_bar(number) * (number != 2) * 1
        numbers[30:35, 5:15], numbers[0] = 2, 255
        paletted(numbers, [0, 0, 0, 128, 0, 0, 0, 128, 0] + [224, 224, 192] * 253).save(f"masks/{number}.png")
