"""Run-length masks, boxes, crop and paste."""
