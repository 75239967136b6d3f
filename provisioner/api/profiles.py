"""The catalog's hardware profiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from provisioner.catalog.hardware import Profile
from provisioner.catalog.loader import load_catalog
from provisioner.hardware.profile_file import load_profile


@dataclass(frozen=True, kw_only=True)
class ProfileEntry:
    """A profile, and the printed names and PCI ids that detection takes for it."""

    profile: Profile
    printed_names: tuple[str, ...]
    pci_ids: tuple[str, ...]


def profiles(name: str | Path | None = None, *, catalogs: Sequence[str | Path] = ()) -> tuple[ProfileEntry, ...]:
    """Every profile, by vendor; or the one with this name, or in this file."""
    hardware = load_catalog(catalogs).hardware
    chosen = list(hardware.profiles.values()) if name is None else [load_profile(hardware, name)]
    owners = [(hardware.profile_of(card), card) for card in hardware.cards]
    entries = []
    for profile in sorted(chosen, key=lambda profile: (profile.vendor, profile.generic)):
        cards = [card for owner, card in owners if owner is profile]
        maker = hardware.vendors[profile.vendor].pci_vendor
        entries.append(
            ProfileEntry(
                profile=profile,
                printed_names=tuple(printed for card in cards for printed in card.printed_names),
                pci_ids=tuple(f"{maker}:{pci_id}" for card in cards for pci_id in card.pci_ids if maker),
            )
        )
    return tuple(entries)
