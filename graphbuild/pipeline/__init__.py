"""The stages of a build in order (build.py), its checkpoint, and the public `Graph`."""
