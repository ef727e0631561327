"""From RTP datagrams to audio on a clock, for live calls and captures alike."""
