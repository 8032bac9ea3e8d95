"""Back-end URLs."""

from urllib.parse import quote, urlencode

# The URL option that names the certificate authority to trust.
CA_OPTION = "tls_ca_file"


def make_url(scheme, addresses, path="", user=None, password=None, **options):
    """Options that are None are left out."""
    login = f"{quote(user or '', safe='')}:{quote(password, safe='')}@" if password else ""
    given = {name: value for name, value in options.items() if value is not None}
    query = urlencode(given, safe="/+", quote_via=quote)
    return f"{scheme}://{login}{','.join(addresses)}{path}{'?' if query else ''}{query}"
