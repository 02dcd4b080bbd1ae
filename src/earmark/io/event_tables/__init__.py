"""The formats of tables of event times, one module each. `io/strong_labels.py` selects among them.

A format's `parse_table` returns None unless the table has that format's header. If its program can
omit the header, `add_header` supplies it, or returns None if the columns do not fit.
"""
