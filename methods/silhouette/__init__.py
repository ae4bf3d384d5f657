"""Silhouette is a small U-Net that completes an object from its outline and those of its neighbours."""

from .network import Silhouette

__all__ = ["Silhouette"]
