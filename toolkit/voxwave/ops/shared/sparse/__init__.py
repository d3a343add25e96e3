"""What the sparse operations share: the product, facts about a matrix, and its factors."""
