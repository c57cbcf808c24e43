"""Bringing the header of an older checkpoint up to date."""

from typing import Any

# Format 1 stored the sentences that users are told. These are their beginnings, with the keys that replace them.
_REASON_KEYS = {
    "the shapes in view leave a direction free": "free_direction",
    "the map looks the same a little further on": "repeated_structure",
    "the events do not match the map here": "wrong_place",
    "a second pose fits the events as well": "rival",
    "the match is too weak to rule out a near miss": "near_miss",
}
# Its fitted checks were logistic regressions, cut at these probabilities.
_CHANCES = {"wrong_place": 0.6, "near_miss": 0.9}


def migrate(header: dict[str, Any]) -> None:
    """In place. `format_version` stays, since it also says which tensors the file has."""
    if header["format_version"] == 1 and header["method"] != "cell":
        for check in header["judge"]["checks"]:
            _key_reason(check)


def _key_reason(check: dict[str, Any]) -> None:
    for beginning, key in _REASON_KEYS.items():
        if str(check["reason"]).startswith(beginning):
            check["reason"] = key
            is_fitted = len(check["weights"]) > 1
            check["chance"] = _CHANCES.get(key) if is_fitted else None
