"""Lists the catalog's profiles, with the names and ids by which detection recognises each."""

from collections.abc import Iterable
from dataclasses import dataclass

from provisioner.catalog.hardware import Hardware, Profile


@dataclass(frozen=True, kw_only=True)
class ProfileEntry:
    """A profile, and the printed names and PCI ids that detection takes for it."""

    profile: Profile
    printed_names: tuple[str, ...]
    pci_ids: tuple[str, ...]


def profile_entries(hardware: Hardware, profiles: Iterable[Profile]) -> tuple[ProfileEntry, ...]:
    """Describe the profiles by vendor, with the generic ones last."""
    owners = [(hardware.profile_of(card), card) for card in hardware.cards]
    entries = []
    for profile in sorted(profiles, key=lambda profile: (profile.vendor, profile.generic)):
        cards = [card for owner, card in owners if owner == profile]
        pci_vendor = hardware.vendors[profile.vendor].pci_vendor
        printed_names = tuple(name for card in cards for name in card.printed_names)
        pci_ids = tuple(f"{pci_vendor}:{pci_id}" for card in cards for pci_id in card.pci_ids if pci_vendor)
        entries.append(ProfileEntry(profile=profile, printed_names=printed_names, pci_ids=pci_ids))
    return tuple(entries)
