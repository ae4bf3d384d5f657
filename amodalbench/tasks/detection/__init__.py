"""The detection task: a two-stage detector around any mask head. Importing the package loads no mmdet."""
