"""One reader for each file format. `detect` picks among them."""
