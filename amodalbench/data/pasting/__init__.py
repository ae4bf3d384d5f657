"""Amodal data made by laying a modal set's objects over each other."""
