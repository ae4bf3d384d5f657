"""Find whole objects, with their classes and scores, by a pretrained detector from transformers."""

from typing import NamedTuple

import torch
from PIL import Image

from amodalbench.data.pixels import Rgb
from amodalbench.errors import BadInput

DETECTOR = "facebook/detr-resnet-50"
_REVISION = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
_SIZE = {"shortest_edge": 600, "longest_edge": 1000}  # twice as fast as its own 800


class DetectedBox(NamedTuple):
    box: list[float]  # x0, y0, x1, y1 around the visible part, in pixels
    category: str
    score: float


class BoxDetector:
    """`name` is a Hugging Face name or a folder. Only safetensors are read, and no code from it is run."""

    def __init__(self, name: str, device: torch.device) -> None:
        from transformers import AutoImageProcessor, AutoModelForObjectDetection
        from transformers.utils import logging

        source = {"revision": _REVISION if name == DETECTOR else "main", "trust_remote_code": False}
        resizing = {"size": _SIZE} if name == DETECTOR else {}
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # it would report the harmless, unused counters in DETR's file
        try:
            self.processor = AutoImageProcessor.from_pretrained(name, **source, **resizing)
            with torch.random.fork_rng([]):
                self.model, report = AutoModelForObjectDetection.from_pretrained(
                    name, use_safetensors=True, output_loading_info=True, **source
                )
        except (OSError, ValueError, ImportError) as error:
            raise BadInput(
                f"can't load the detector {name!r}; check its name and the connection, or use --everything. "
                f"transformers says: {str(error).strip().splitlines()[0]}"
            ) from error
        finally:
            logging.set_verbosity(verbosity)
        if report["missing_keys"]:  # those weights would be random
            raise BadInput(f"{name} is not a trained detector: it lacks {min(report['missing_keys'])}")
        self.model.to(device).eval()

    def __call__(self, rgb: Rgb, min_score: float) -> list[DetectedBox]:
        """Return the detections, best first."""
        inputs = self.processor(images=Image.fromarray(rgb), return_tensors="pt").to(self.model.device)
        outputs = self.model(**inputs)
        # In 16 bits, a box would be rounded to several pixels.
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        (found,) = self.processor.post_process_object_detection(outputs, min_score, [rgb.shape[:2]])
        rows = zip(*(found[field].tolist() for field in ("boxes", "labels", "scores")), strict=True)
        boxes = [DetectedBox(box, self.model.config.id2label[label], score) for box, label, score in rows]
        return sorted(boxes, key=lambda each: -each.score)
