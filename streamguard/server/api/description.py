"""The OpenAPI document. What requests may hold comes from the models that check them."""

from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import yaml

from streamguard.server.api.desk import Legs, Lookup, Review
from streamguard.server.store.queries import Search


@cache
def description() -> dict[str, Any]:
    document: dict[str, Any] = yaml.safe_load((files(__package__) / "openapi.yaml").read_bytes())
    document["info"]["version"] = version("streamguard")
    document["components"]["schemas"] |= {m.__name__: m.model_json_schema() for m in (Review, Legs)}
    for path, model in (("/calls", Search), ("/calls/{id}", Lookup)):
        document["paths"][path]["get"]["parameters"] = [
            {
                "name": name,
                "in": "query",
                "description": schema.pop("description"),
                "schema": schema,
            }
            for name, schema in model.model_json_schema()["properties"].items()
        ]
    return document
