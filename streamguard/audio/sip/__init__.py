"""Reading SIP messages and what they carry, for live calls and captures alike."""
