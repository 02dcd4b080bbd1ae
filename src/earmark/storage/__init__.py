"""The SQLite databases of a results directory. No other package queries them."""
