"""Tables: their files, their cells and the claims that rest on them."""
