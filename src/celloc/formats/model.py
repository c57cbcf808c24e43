"""Checkpoints, so that one given by mistake is named for what it is."""

from celloc.formats.parts import Address, Kind, Part


def parts(address: Address, kind: Kind | None) -> list[Part]:
    def load() -> object:
        from celloc.methods.model_file import read_header

        return read_header(address.path)

    return [Part("model", "safetensors", load)]
