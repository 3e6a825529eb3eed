"""Keeps users' webhooks away from the service's own network."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address

import httpx2

from potstill_models.errors import Invalid
from potstill_models.settings import Settings

_PARAM = "webhook.url"


def is_allowed(address: IPv4Address | IPv6Address, settings: Settings) -> bool:
    """Public, or in a network that the operator has listed."""
    address = getattr(address, "ipv4_mapped", None) or address
    # Reserved IPv6 ranges include those that translate to IPv4 addresses.
    is_special = (
        address.is_multicast or address.is_reserved or getattr(address, "is_site_local", False)
    )
    listed = any(address in network for network in settings.webhook_networks)
    return listed or (address.is_global and not is_special)


def resolve(text: str, settings: Settings) -> tuple[httpx2.URL, list[str]]:
    """The URL and its host's addresses, all allowed. Connect to those, never to the name again.

    Raises `OSError` if the host has none.
    """
    try:
        url = httpx2.URL(text)
        if not url.host or (url.port or 0) > 65_535:
            raise ValueError("it needs a host, and a port up to 65535")
        found = socket.getaddrinfo(url.raw_host.decode(), None, type=socket.SOCK_STREAM)
    except (httpx2.InvalidURL, ValueError) as error:
        raise Invalid("invalid_request", f"The webhook's URL is faulty: {error}.", _PARAM) from None
    addresses = list(dict.fromkeys(str(address[0]) for *_, address in found))
    if not all(is_allowed(ip_address(address), settings) for address in addresses):
        raise Invalid(
            "webhook_not_allowed",
            f"{url.host} is a private, loopback or link-local address. The operator can allow its "
            "network in POTSTILL_WEBHOOK_NETWORKS.",
            _PARAM,
        )
    return url, addresses
