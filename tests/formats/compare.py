"""Finds what today's JSON has lost or changed of a release's. Whatever it has gained is no difference."""

from collections.abc import Iterator

PROSE = ("description", "summary", "title", "examples")


def differences(released, today, path: str = "") -> Iterator[str]:
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key in today:
                yield from differences(value, today[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for place, pair in enumerate(zip(released, today)):
            yield from differences(*pair, f"{path}[{place}]")
    elif released != today or isinstance(released, bool) != isinstance(today, bool):
        yield f"{path} was {released!r:.300} and is {today!r:.300}"


def field_differences(released: dict, today: dict) -> Iterator[str]:
    """For two outputs of describe-fields. Each type is reported once, under the first path that leads to it."""
    yield from differences(released["numbers"], today["numbers"], "numbers")
    compared = set()

    def compare(old_type: str, new_type: str, path: str) -> Iterator[str]:
        (*old_wrappers, old_name), (*new_wrappers, new_name) = old_type.split(), new_type.split()
        old, new = released["types"].get(old_name), today["types"].get(new_name)
        # The name of a struct or of an enum is not stored, and so it may change.
        if old_wrappers != new_wrappers or (old.keys() != new.keys() if old and new else old_name != new_name):
            yield f"{path} had the type {old_type} and has {new_type}"
        elif old and (old_name, new_name) not in compared:
            compared.add((old_name, new_name))
            yield from differences(old.get("values"), new.get("values"), path)
            for name, field in old.get("fields", {}).items():
                if not (now := new["fields"].get(name)):
                    yield f"{path}.{name} is gone"
                    continue
                yield from differences(field["default"], now["default"], f"the default of {path}.{name}")
                yield from compare(field["type"], now["type"], f"{path}.{name}")

    for root, name in released["roots"].items():
        yield from compare(name, today["roots"][root], root) if root in today["roots"] else [f"{root} is gone"]


def api_differences(released: dict, today: dict) -> Iterator[str]:
    """For OpenAPI descriptions, in which the order of a list means nothing, and prose and schemas' names may change."""
    return part_differences(with_schemas_inlined(released), with_schemas_inlined(today), "")


def with_schemas_inlined(description: dict) -> dict:
    """Replaces each reference with the schema that it names, and leaves out the list of named schemas."""
    components = dict(description["components"])
    schemas = components.pop("schemas", {})

    def inlined(part):
        if isinstance(part, list):
            return [inlined(item) for item in part]
        if not isinstance(part, dict):
            return part
        if "$ref" in part:
            return inlined(schemas[part["$ref"].removeprefix("#/components/schemas/")])
        return {key: inlined(value) for key, value in part.items()}

    return inlined(description | {"components": components})


def part_differences(released, today, path: str) -> Iterator[str]:
    if isinstance(released, dict) and isinstance(today, dict):
        are_fields = path.endswith(".properties")
        for key, value in released.items():
            if key in PROSE and not are_fields:
                continue
            if key not in today:
                yield f"{path}.{key} is gone"
            elif key == "parameters" and not are_fields:
                old, new = ({each["name"]: each for each in listed} for listed in (value, today[key]))
                yield from part_differences(old, new, f"{path}.{key}")
            else:
                yield from part_differences(value, today[key], f"{path}.{key}")
        # A value that could not be a mapping before is not affected by what a mapping now requires. In an answer, a
        # required field is a promise to the caller and not a demand.
        if not are_fields and ".responses." not in path and "object" in released.get("type", "object"):
            yield from (f"{path} now requires {name}" for name in demands(today) - demands(released))
    elif isinstance(released, list) and isinstance(today, list):
        for item in released:
            is_scalar = not isinstance(item, dict | list)
            candidates = [other for other in today if not is_scalar or other == item]
            found = [list(part_differences(item, other, path)) for other in candidates]
            yield from min(found, key=len, default=[f"{path} has lost {item!r:.300}"])
    else:
        yield from differences(released, today, path)


def demands(described: dict) -> set[str]:
    """The fields or the parameters without which a request is refused."""
    fields = described.get("required")
    parameters = {each["name"] for each in described.get("parameters", []) if each.get("required")}
    return parameters | set(fields if isinstance(fields, list) else [])
