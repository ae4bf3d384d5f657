"""Generate ray-cast datasets with exact labels on first use. The ray caster loads only then."""

from amodalbench.scenes.config import DESCRIPTIONS, NAMES, SPLITS, identity
from amodalbench.scenes.store import annotation_path, generate

__all__ = ["DESCRIPTIONS", "NAMES", "SPLITS", "annotation_path", "generate", "identity"]
