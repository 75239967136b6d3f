"""Vendors, hardware profiles, and the cards by which a machine is recognised."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from provisioner._base.errors import unknown_name
from provisioner._base.tables import Table

ARCHES = ("x86_64", "aarch64")
_MAX_NAME_LENGTH = 200


@dataclass(frozen=True, kw_only=True)
class Vendor:
    name: str
    title: str
    driver: str  # the component that `--driver` names
    pci_vendor: str | None = None
    pci_classes: tuple[str, ...] = ()  # tell an accelerator from the vendor's bridges, sound and network functions
    brand_words: tuple[str, ...] = ()

    def model_words(self, name: str) -> tuple[str, ...]:
        """The words that tell one model from another: `NVIDIA A100-PCIE` gives `a100`, `pcie`."""
        brands = "|".join(map(re.escape, self.brand_words))
        model = re.sub(rf"^(?:(?:{brands})[\W_]*)+", "", name.strip().lower()[:_MAX_NAME_LENGTH])
        return tuple(re.findall(r"[^\W_]+", model))


@dataclass(frozen=True, kw_only=True)
class Chip:
    """What rules can ask about a device. None means that it is not known, or has no meaning for the vendor."""

    name: str | None = None
    capability: str | None = None

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.name, self.capability and f"capability {self.capability}")))


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The hardware that a stack is for: a built-in profile, or a machine that was detected."""

    name: str
    title: str
    vendor: str
    chips: tuple[Chip, ...]  # several on a machine with mixed cards; a stack must suit them all
    arch: str
    glibc: str
    source: str
    aliases: tuple[str, ...] = ()
    driver: str | None = None
    site: Mapping[str, str] = field(default_factory=dict)  # components installed on the machine, by version
    generic: bool = False  # stands for any card with this chip


@dataclass(frozen=True, kw_only=True)
class Card:
    """How devices with one chip show themselves to the vendor's tool and on the PCI bus."""

    vendor: str
    chip: Chip
    printed_names: tuple[str, ...]
    pci_ids: tuple[str, ...]
    source: str
    profile: str | None = None


@dataclass(frozen=True, kw_only=True)
class Hardware:
    vendors: Mapping[str, Vendor]
    profiles: Mapping[str, Profile]
    cards: tuple[Card, ...] = ()

    @property
    def chip_names(self) -> frozenset[str]:
        return frozenset(card.chip.name for card in self.cards if card.chip.name)

    def profile(self, spelling: str) -> Profile:
        """Find a profile by its name, its title, an alias or a printed name, in any letter case and spacing."""
        wanted = squashed(spelling)
        for profile in self.profiles.values():
            if squashed(profile.name) == wanted:
                return profile
        models = {name: "".join(vendor.model_words(spelling)) for name, vendor in self.vendors.items()}
        for profile in self.profiles.values():
            for name in (profile.name, profile.title, *profile.aliases):
                if "".join(self.vendors[profile.vendor].model_words(name)) == models[profile.vendor] != "":
                    return profile
        for vendor in self.vendors.values():
            card = self.card_named(vendor, vendor.model_words(spelling))
            if card and (found := self.profile_of(card)) and not _ambiguous_when_typed(vendor, spelling):
                return found
        raise unknown_name("profile", spelling, self.profiles)

    def card_named(self, vendor: Vendor, words: tuple[str, ...]) -> Card | None:
        """The card with the longest printed name that `words` begin with. Of equals, the one read last."""
        best, length = None, 1
        for card in self.cards:
            for name in card.printed_names if card.vendor == vendor.name else ():
                start = vendor.model_words(name)
                if len(start) >= length and words[: len(start)] == start:
                    best, length = card, len(start)
        return best

    def profile_of(self, card: Card) -> Profile | None:
        return self.profiles[card.profile] if card.profile else self.generic_profile(card.vendor, card.chip)

    def generic_profile(self, vendor: str, chip: Chip) -> Profile | None:
        """The profile for an unlisted card with this chip."""
        fitting = [p for p in self.profiles.values() if p.vendor == vendor and p.chips == (chip,)]
        return max(fitting, key=lambda profile: profile.generic, default=None)


def _ambiguous_when_typed(vendor: Vendor, spelling: str) -> bool:
    """A bare number names a series, and only a tool's own layout says which member is meant."""
    words = vendor.model_words(spelling)
    return words[0].isdigit() and not any(word.isdigit() for word in words[1:])


def squashed(name: str) -> str:
    return re.sub(r"[\s._-]+", "", name.lower())


def read_hardware(files: Sequence[Table]) -> Hardware:
    """A later file replaces an earlier one's entry of the same name."""
    vendors = {name: _vendor(name, table) for file in files for name, table in file.named_tables("vendor").items()}
    profiles: dict[str, Profile] = {}
    cards: dict[tuple[str, str], Card] = {}
    for file in files:
        for name, table in file.named_tables("card").items():
            cards["card", name] = _card(table, vendors, None)
        for name, table in file.named_tables("profile").items():
            profiles[name] = _profile(name, table, vendors)
            card = _card(table, vendors, name)
            earlier = cards.get(("profile", name))
            if earlier and earlier.vendor == card.vendor and not (card.printed_names or card.pci_ids):
                card = replace(card, printed_names=earlier.printed_names, pci_ids=earlier.pci_ids)
            cards["profile", name] = card
    return Hardware(vendors=vendors, profiles=profiles, cards=tuple(cards.values()))


def read_chip(table: Table, name_key: str) -> Chip:
    name, capability = table.optional_text(name_key), _dotted_pair(table, "capability")
    return Chip(name=name and name.strip().lower(), capability=capability)


def read_glibc(table: Table) -> str:
    glibc = _dotted_pair(table, "glibc")
    if glibc is None:
        raise table.missing("glibc")
    return glibc


def read_choice(table: Table, key: str, choices: Collection[str]) -> str:
    """One of `choices`, in any letter case and spacing."""
    text = table.text(key)
    return next((c for c in choices if squashed(c) == squashed(text)), None) or table.text(key, choices=choices)


def _dotted_pair(table: Table, key: str) -> str | None:
    text = table.optional_text(key)
    if text is not None and not re.fullmatch(r"[0-9]{1,4}\.[0-9]{1,4}", text.strip()):
        raise table.error(key, f"`{text}` is not of the form MAJOR.MINOR")
    return text and text.strip()


def _pci_numbers(table: Table, key: str) -> tuple[str, ...]:
    numbers = tuple(text.lower().removeprefix("0x") for text in table.texts(key))
    for number in numbers:
        if not re.fullmatch(r"[0-9a-f]{4}", number):
            raise table.error(key, f"`{number}` is not four hexadecimal digits")
    return numbers


def _vendor(name: str, table: Table) -> Vendor:
    return Vendor(
        name=name,
        title=table.text("title"),
        driver=table.text("driver"),
        pci_vendor=next(iter(_pci_numbers(table, "pci-vendor")), None),
        pci_classes=_pci_numbers(table, "pci-classes"),
        brand_words=tuple(word.lower() for word in table.texts("brand-words")),
    )


def _card(table: Table, vendors: Mapping[str, Vendor], profile: str | None) -> Card:
    return Card(
        vendor=read_choice(table, "vendor", vendors),
        chip=read_chip(table, "chip"),
        printed_names=table.texts("printed-names"),
        pci_ids=_pci_numbers(table, "pci-ids"),
        source=table.text("source"),
        profile=profile,
    )


def _profile(name: str, table: Table, vendors: Mapping[str, Vendor]) -> Profile:
    return Profile(
        name=name,
        title=table.text("title"),
        vendor=read_choice(table, "vendor", vendors),
        chips=(read_chip(table, "chip"),),
        arch=read_choice(table, "arch", ARCHES),
        glibc=read_glibc(table),
        source=table.text("source"),
        aliases=table.texts("aliases"),
        generic=table.flag("generic"),
    )
