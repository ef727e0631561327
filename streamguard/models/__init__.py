"""The networks, and the settings that choose between them."""

from typing import Annotated

from pydantic import Field

from streamguard.models.architectures.fusion import FusionSettings, MemberSettings

NetworkSettings = Annotated[MemberSettings | FusionSettings, Field(discriminator="architecture")]
