"""Goal babbling: a whole repertoire, by curiosity and a few demonstrations."""
