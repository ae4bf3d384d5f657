"""SAM 2.1 as released (`released.py`), and with its decoder tuned to complete objects (`amodal.py`)."""
