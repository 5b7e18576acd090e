"""The known fault in a few lines, without the kit. It fails once that is mended."""

from i2plib import Destination

# The certificate says that it has four bytes, and has none.
assert len(Destination(bytes(384) + b"\x05\x00\x04", has_private_key=True).base32) == 52
