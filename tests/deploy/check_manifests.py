#!/usr/bin/python3
"""Checks Kubernetes manifests against the API's types in python3-kubernetes: field names, types and required fields."""

import re
import sys
from pathlib import Path

import yaml
from kubernetes import client

SCALARS = {"str": str, "int": int, "bool": bool, "object": (int, str)}


def typed(value: object, kind: str, path: str) -> object:
    if kind in SCALARS:
        if not isinstance(value, SCALARS[kind]):
            sys.exit(f"{path} is not of type {kind}")
        return value
    if item := re.fullmatch(r"list\[(.*)\]", kind):
        return [typed(each, item[1], f"{path}[{index}]") for index, each in enumerate(value)]
    if item := re.fullmatch(r"dict\(str, (.*)\)", kind):
        return {key: typed(each, item[1], f"{path}.{key}") for key, each in value.items()}
    model = getattr(client, kind)
    names = {key: name for name, key in model.attribute_map.items()}
    if unknown := value.keys() - names.keys():
        sys.exit(f"{path} has no field {', '.join(unknown)}")
    # A model's constructor refuses a required field that is missing.
    return model(**{names[key]: typed(value[key], model.openapi_types[names[key]], f"{path}.{key}") for key in value})


for manifest in yaml.safe_load_all(Path(sys.argv[1]).read_text()):
    version = manifest["apiVersion"].rpartition("/")[2]
    typed(manifest, version.capitalize() + manifest["kind"], manifest["kind"])
