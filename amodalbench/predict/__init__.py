"""A user's photos and videos: finding their objects, completing them and writing the output."""
