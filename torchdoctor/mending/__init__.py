"""`fix` beyond printing: run a plan on a copy of the environment, and move the result into the original."""
