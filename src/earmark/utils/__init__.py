"""General-purpose helpers that import no other package of earmark."""
