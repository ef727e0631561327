"""Everything on the HTTP address but the console and the calls themselves."""
