"""Neural codecs and vocoders that turn genuine clips into matched fakes."""
