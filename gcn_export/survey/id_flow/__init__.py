"""Following the values of each input through a traced program, to the indices that they reach."""
