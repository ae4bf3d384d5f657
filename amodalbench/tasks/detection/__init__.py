"""The detection task puts a two-stage detector around any mask head. Importing it loads no mmdet."""
