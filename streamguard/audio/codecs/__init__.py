"""The codings that calls use: one table, and their decoders."""
