"""Detection metrics on arrays and events, with no file access.

For the bootstrap, a metric takes `weights` of shape (resamples, recordings): the number of times
that each resample contains each recording. An undefined metric is NaN.
"""
