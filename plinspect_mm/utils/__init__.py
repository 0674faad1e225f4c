"""Image I/O, EXIF, file search, hashing, atomic writes and notices. Imports no torch."""
