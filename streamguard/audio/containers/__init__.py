"""Getting at the sound in a file: its parts, its demuxer and its decoded frames."""
