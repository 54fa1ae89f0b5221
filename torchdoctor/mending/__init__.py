"""`fix` beyond printing: rehearse a plan on a copy of the environment, and apply what was rehearsed."""
