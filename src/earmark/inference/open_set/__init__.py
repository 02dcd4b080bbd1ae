"""Open-set detection: events labelled `unknown <parent>`, after Weinshall et al. 2008."""
