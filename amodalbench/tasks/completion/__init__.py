"""In the completion task, a method extends each object's visible part to its whole shape."""
