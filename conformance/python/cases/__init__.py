"""The vectors, by subject. Each module builds inputs together with the answers that a specification demands."""
