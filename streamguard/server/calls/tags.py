"""What a phone system says about a call, as a few short texts."""

from collections.abc import Mapping

MOST_TAGS, LONGEST_NAME, LONGEST_VALUE = 32, 64, 256

Tags = Mapping[str, object]


def merged(tags: dict[str, str], new: Tags) -> dict[str, str]:
    """Whatever is past the limits is cut or left out, since no tag is worth refusing a call."""
    tags = dict(tags)
    for name, value in new.items():
        name = name[:LONGEST_NAME]
        is_text = isinstance(value, str | int | float) and value != ""
        if (
            is_text
            and name.lower() not in ("", "token")
            and (name in tags or len(tags) < MOST_TAGS)
        ):
            tags[name] = (str(value).lower() if isinstance(value, bool) else str(value))[
                :LONGEST_VALUE
            ]
    return tags
