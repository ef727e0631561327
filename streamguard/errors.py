"""Failures that a user can fix. Each message is one line with the value and the remedy."""


class StreamguardError(Exception):
    """Base of every error that streamguard raises on purpose."""


class AudioError(StreamguardError, ValueError):
    """A file, array or sample rate that cannot be scored."""


class ModelError(StreamguardError, ValueError):
    """A model that is missing, damaged or cannot run where it was asked to."""


class DeviceError(StreamguardError):
    """A microphone that cannot be opened or has stopped."""


class ProtocolError(StreamguardError, ValueError):
    """A message that a call's protocol does not allow, or a call past a limit."""


class BusyError(StreamguardError):
    """No room for another call."""


class SettingsError(StreamguardError, ValueError):
    """A recipe or configuration that cannot be used."""


class TrainingError(StreamguardError, ValueError):
    """A manifest or checkpoint that training cannot use."""
