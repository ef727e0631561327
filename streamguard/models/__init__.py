"""The networks, and the settings that choose between them."""

from typing import Annotated

from pydantic import Field

from streamguard.models.blockwise import BlockwiseSettings
from streamguard.models.tfparn import TfparnSettings

NetworkSettings = Annotated[TfparnSettings | BlockwiseSettings, Field(discriminator="architecture")]
