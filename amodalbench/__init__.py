"""One benchmark for image and video amodal segmentation."""
