"""What the server remembers, in SQLite or PostgreSQL. Workers meet only here."""
