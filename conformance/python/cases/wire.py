"""The BitTorrent handshake and messages. Each message's bytes are written out from its specification."""

from collections.abc import Iterator
from dataclasses import replace

from .kit import Cases, Json, among, any_of, protocol, sample

BLOCK = {"piece": 0x01020304, "begin": 0x8000, "length": 0x4000}
BLOCK_HEX = "01020304 00008000 00004000"
BEP3: dict[str, tuple[str, Json]] = {
    "keep_alive": ("00000000", {}),
    "choke": ("00000001 00", {}),
    "unchoke": ("00000001 01", {}),
    "interested": ("00000001 02", {}),
    "not_interested": ("00000001 03", {}),
    "have": ("00000005 04 00000521", {"piece": 1313}),
    "bitfield": ("00000003 05 a580", {"bits": "a580"}),
    "request": (f"0000000d 06 {BLOCK_HEX}", BLOCK),
    "piece": ("0000000c 07 00000002 00004000 00ff10", {"piece": 2, "begin": 0x4000, "data": "00ff10"}),
    "cancel": (f"0000000d 08 {BLOCK_HEX}", BLOCK),
}
BEP6: dict[str, tuple[str, Json]] = {
    "suggest": ("00000005 0d 00010203", {"piece": 0x010203}),
    "have_all": ("00000001 0e", {}),
    "have_none": ("00000001 0f", {}),
    "reject": (f"0000000d 10 {BLOCK_HEX}", BLOCK),
    "allowed_fast": ("00000005 11 00000423", {"piece": 1059}),
}
BEP10: dict[str, tuple[str, Json]] = {"extended": ("00000004 14 63 6465", {"id": 99, "payload": "6465"})}
ALL = BEP3 | BEP6 | BEP10
FIXED_SIZE = [name for name in ALL if name not in ("keep_alive", "bitfield", "piece", "extended")]


def wire(name: str) -> bytes:
    return bytes.fromhex(ALL[name][0])


def message(name: str) -> Json:
    return {"type": name, **ALL[name][1]}


def stream(*parts: bytes) -> Json:
    return {"stream": b"".join(parts).hex()}


def framed(body: bytes) -> bytes:
    return len(body).to_bytes(4, "big") + body


def both_ways(cases: Cases, table: dict[str, tuple[str, Json]]) -> Iterator[Json]:
    encoding = replace(cases, op="bt.wire.encode")
    for name in table:
        yield cases.valid(f"decode-{name}", f"Reads `{name}`.", stream(wire(name)), messages=[message(name)])
        yield encoding.valid(f"encode-{name}", f"Writes `{name}`.", {"message": message(name)}, bytes=wire(name).hex())
        if name in FIXED_SIZE and table[name][1]:
            about = f"A `{name}` that lacks its last byte is refused or skipped, and takes none from the next message."
            given = stream(framed(wire(name)[4:-1]), wire("unchoke"))
            # The BEPs say how long a message is, and not what the receiver of a shorter one does.
            yield replace(cases, level="should").acceptable(
                f"short-{name}", about, given, messages=among(f"{name} unchoke", [message("unchoke")])
            )


def handshake(reserved: str) -> bytes:
    return b"\x13BitTorrent protocol" + bytes.fromhex(reserved) + sample("info hash", 20) + sample("peer id", 20)


def shaken(**bits: bool) -> Json:
    return {**bits, "info_hash": sample("info hash", 20).hex(), "peer_id": sample("peer id", 20).hex()}


def bep3() -> Iterator[Json]:
    cases = Cases("bep3/handshake", "bt.handshake.decode", "bt-handshake", "BEP 3, peer protocol")
    plain = handshake("00" * 8)
    yield cases.valid("plain", "Reads a handshake.", stream(plain), handshake=shaken())
    yield cases.valid("followed", "Messages may follow at once.", stream(plain, wire("unchoke")), handshake=shaken())
    yield cases.valid("unfinished", "67 bytes are not yet a handshake.", stream(plain[:67]), handshake=None)
    yield cases.invalid("length-prefix", "The first byte is 19.", stream(b"\x14", plain[1:]))
    yield cases.invalid("other-protocol", "The name must match exactly.", stream(plain.replace(b"BitT", b"Bitt")))
    given = shaken(fast=False, extended=False)
    yield replace(cases, op="bt.handshake.encode").valid("encode", "Writes a handshake.", given, bytes=plain.hex())

    cases = Cases("bep3/wire", "bt.wire.decode", "bt-messages", "BEP 3, peer messages")
    yield from both_ways(cases, BEP3)
    yield cases.valid("sequence", "Reads all in a row.", stream(*map(wire, BEP3)), messages=[*map(message, BEP3)])
    data = sample("block", 16384)
    given, expected = stream(framed(b"\x07" + bytes(8) + data), wire("choke")), [{"data": data.hex()}, message("choke")]
    yield cases.valid("full-block", "Reads a block of 16 KiB, and what follows it.", given, messages=expected)
    about, given = "A block that looks like messages is only data.", stream(framed(b"\x07" + bytes(8) + wire("choke")))
    yield cases.valid("block-like-message", about, given, messages=[{"type": "piece", "data": wire("choke").hex()}])
    for name, cut in {"length": 3, "id": 4, "fields": 12, "data": 15}.items():
        about, given = f"A message whose {name} has not all come waits.", stream(wire("choke"), wire("piece")[:cut])
        yield cases.valid(f"unfinished-{name}", about, given, messages=[message("choke")])
    about, given = (
        "An unknown ID closes the connection, or is skipped whole.",
        stream(framed(b"\x63abc"), wire("choke")),
    )
    yield cases.acceptable("unknown-id", about, given, messages=any_of([message("choke")], [{}, message("choke")]))
    about = "A length of 4 GiB is refused or waited for, with no crash."
    # BEP 3 does not say that its integers are unsigned.
    yield replace(cases, level="should").acceptable("huge-length", about, stream(b"\xff\xff\xff\xff\x07"), messages=[])


def bep6() -> Iterator[Json]:
    cases = Cases("bep6/handshake", "bt.handshake.decode", "fast-1", "BEP 6, introduction")
    for name, (reserved, fast, about) in {
        "bit": ("0000000000000004", True, "The Fast bit is `reserved[7] & 0x04`."),
        "bit-among-others": ("ffffffffffffffff", True, "Other bits do not hide it."),
        "all-other-bits": ("fffffffffffffffb", False, "No other bit stands for it."),
    }.items():
        yield cases.valid(name, about, stream(handshake(reserved)), handshake=shaken(fast=fast))
    given, expected = shaken(fast=True, extended=False), handshake("0000000000000004").hex()
    yield replace(cases, op="bt.handshake.encode").valid("encode", "Sets the Fast bit.", given, bytes=expected)

    cases = Cases("bep6/wire", "bt.wire.decode", "fast-messages", "BEP 6, the message formats")
    yield from both_ways(cases, BEP6)
    yield cases.valid("sequence", "Reads all five in a row.", stream(*map(wire, BEP6)), messages=[*map(message, BEP6)])
    about, given = "The largest index that a signed reader takes.", stream(framed(bytes.fromhex("117fffffff")))
    yield cases.valid("large-index", about, given, messages=[{"type": "allowed_fast", "piece": 2**31 - 1}])


def extensions() -> Iterator[Json]:
    cases = Cases("bep10/wire", "bt.wire.decode", "bt-extension", "BEP 10")
    yield from both_ways(cases, BEP10)
    cases = replace(cases, prefix="bep10/handshake", op="bt.handshake.decode")
    for name, reserved, on in [("bit", "0000000000100000", True), ("all-other-bits", "ffffffffffefffff", False)]:
        about = "The extension bit is `reserved[5] & 0x10`, and no other."
        yield cases.valid(name, about, stream(handshake(reserved)), handshake=shaken(extended=on))

    def payload(text: bytes) -> Json:
        return {"bytes": text.hex()}

    cases = replace(cases, prefix="bep10/dictionary", op="bt.extension.decode", source="BEP 10, handshake message")
    given = payload(b"d1:md11:ut_metadatai3ee13:metadata_sizei31235e4:reqqi250ee")
    yield cases.valid(
        "full",
        "Reads the fields, of which `reqq` is optional.",
        given,
        ut_metadata=3,
        metadata_size=31235,
        reqq=any_of(250, None),
    )
    yield cases.valid(
        "empty", "Every key is optional.", payload(b"de"), ut_metadata=None, metadata_size=None, reqq=None
    )
    given = payload(b"d1:ad4:reqqi9ee1:md6:ut_pexi1ee1:v4:reqq1:zli1eee")
    yield cases.valid("unknown-keys", "Unknown keys, and all in them, are ignored.", given, ut_metadata=None, reqq=None)
    given = payload(b"d1:md11:ut_metadatai0eee")
    yield cases.valid("disabled", "An ID of zero turns an extension off.", given, ut_metadata=any_of(0, None))
    yield cases.acceptable("cut", "A cut number is never believed.", payload(b"d4:reqqi25"), reqq=None)

    cases = Cases("bep9/metadata", "bt.metadata.decode", "bt-metadata", "BEP 9, extension message")
    encoding = replace(cases, op="bt.metadata.encode")
    messages: list[tuple[bytes, Json]] = [
        (b"d8:msg_typei0e5:piecei0ee", {"type": "request", "piece": 0}),
        (
            b"d8:msg_typei1e5:piecei1e10:total_sizei16387eei1e",
            {"type": "data", "piece": 1, "total_size": 16387, "data": b"i1e".hex()},
        ),
        (b"d8:msg_typei2e5:piecei12ee", {"type": "reject", "piece": 12}),
    ]
    for text, fields in messages:
        name = fields["type"]
        yield cases.valid(f"decode-{name}", f"Reads `{name}`.", payload(text), message=fields)
        yield encoding.valid(f"encode-{name}", f"Writes `{name}`.", {"message": fields}, bytes=text.hex())
    given = payload(b"d8:msg_typei9e5:piecei0ee")
    yield cases.declines("unknown-type", "An unknown type is ignored.", given, message=None)
    yield cases.acceptable("no-piece", "A request needs a piece.", payload(b"d8:msg_typei0ee"), message=None)
    yield cases.acceptable("not-bencode", "Other text is no message.", payload(b"msg_type=0"), message=None)


def lanfirst() -> Iterator[Json]:
    base = Cases("lanfirst/wire", "lanfirst.wire.decode", "bt-messages", protocol("Where the BEPs leave a choice"))
    for name in FIXED_SIZE:
        cases, body = replace(base, rule="fast-messages") if name in BEP6 else base, wire(name)[4:]
        yield cases.invalid(f"long-{name}", f"A `{name}` with one byte too many.", stream(framed(body + b"\0")))
        if len(body) > 1:
            yield cases.invalid(f"short-{name}", f"A `{name}` with one byte too few.", stream(framed(body[:-1])))
    yield base.invalid("short-piece", "A Piece without all of its offset.", stream(framed(b"\x07" + bytes(7))))
    about = "An Extended message without its extension ID."
    yield replace(base, rule="bt-extension").invalid("short-extended", about, stream(framed(b"\x14")))
    yield base.valid("longest", "A Piece of 1 MiB is waited for.", stream(bytes.fromhex("0010000907")), messages=[])
    yield base.invalid("too-long", "One byte more is refused at once.", stream(bytes.fromhex("0010000a07")))
    given, expected = stream(framed(b"\x09\x1a\xe1"), wire("choke")), [{"type": "unknown"}, message("choke")]
    yield base.valid("unknown-id", "A message with an unknown ID is skipped.", given, messages=expected)
    cases = Cases("lanfirst/extension", "lanfirst.extension.decode", "bt-extension", protocol("Extension messages"))
    about, given = "A sender with `upload_only` wants no more pieces.", {"bytes": b"d11:upload_onlyi3ee".hex()}
    yield cases.valid("upload-only", about, given, upload_only=True)
    given = {"bytes": b"d11:upload_onlyi0ee".hex()}
    yield cases.declines("upload-only-zero", "With zero it does.", given, upload_only=False)
    given = {"bytes": (b"d4:ipv44:" + bytes([10, 0, 0, 200]) + b"e").hex()}
    yield cases.valid("ipv4", "`ipv4` is an address of four bytes.", given, ipv4="10.0.0.200")
    given = {"bytes": b"d4:ipv48:10.0.0.2e".hex()}
    yield cases.declines("ipv4-as-text", "One of another length is ignored.", given, ipv4=None)
    cases = Cases("lanfirst/load", "lanfirst.load.decode", "load-fields", protocol("Loads"))
    for label, more in {"plain": "", "grown": "ff"}.items():
        given = {"bytes": f"0000000a00b71b00{more}"}
        yield cases.valid(label, "Reads a load, and no later bytes.", given, downloads=10, rate=12_000_000)
    yield cases.invalid("short", "The last byte is missing.", {"bytes": "0000000a00b71b"}, reason="malformed")
