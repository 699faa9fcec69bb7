"""The one search (`engine`), and its parts: queries, forms of tiles, and collectors."""
