"""Writing files for a user to start from, each with the schema that an editor checks it by."""

from collections.abc import Mapping
from pathlib import Path

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.yamltext import parse_yaml
from truegate.engine.suite.schemas import kind_of, schema_of


def write_new(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """All of them, or none if one is there. Only a schema is ever overwritten."""
    contents, schemas = dict(files), {}
    for name, content in files.items():
        if name.endswith(".yaml") and (kind := kind_of(parse_yaml(content.decode(), name)[0])):
            schema = f"schemas/{kind}.schema.json"
            schemas[schema] = jsontext.indented(schema_of(kind))
            line = f"# yaml-language-server: $schema={'../' * name.count('/')}{schema}\n"
            contents[name] = line.encode() + content
    try:
        if taken := [str(folder / name) for name in files if (folder / name).exists()]:
            raise Refused(f"{', '.join(taken)}: already there. Name a new folder.")
        for name, content in (contents | schemas).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise Refused(f"{folder}: cannot write there: {error.strerror}. Name another.") from None
    return [folder / name for name in contents | schemas]
