"""The pages for a supervisor. They hold no data themselves, and ask the API like any client."""
