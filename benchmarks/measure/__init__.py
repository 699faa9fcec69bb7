"""Our benchmark jobs, and the code that times them and checks their results."""
