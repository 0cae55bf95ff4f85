"""What a session offers beyond a plain call: queries, packs, self-tests and a description."""
