"""Open-set identification of people by voice and face. Weinshall et al. 2008, section 3.2."""
