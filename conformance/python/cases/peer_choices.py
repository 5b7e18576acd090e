"""What lanfirst does on the peer wire where the BEPs leave a choice."""

from collections.abc import Iterator

from .kit import Cases, Json, among, protocol
from .traces import (
    EVERY_PIECE,
    PIECE_LENGTH,
    A,
    B,
    answers,
    block,
    closes,
    do,
    fetching,
    hear,
    msg,
    plain,
    seeding,
    trace,
)

SEED_BITS, SERVE = hear("bitfield", bits="fffff0"), do("serve")


def rule(name: str) -> Cases:
    return Cases(f"lanfirst/{name}", "lanfirst.peer", name, protocol("The peer wire"))


def requested(*blocks: Json) -> Json:
    return among("request", [msg("request", each) for each in blocks])


def openings() -> Iterator[Json]:
    cases = rule("fast-5")
    yield cases.valid("seed", "A seed sends Have All.", trace(have=EVERY_PIECE), sent=[msg("have_all")])
    yield cases.valid("empty", "A peer with nothing sends Have None.", trace(), sent=[msg("have_none")])
    for kind, fields in {"unchoke": {}, "have": {"piece": 1}, "allowed_fast": {"piece": 1}}.items():
        yield closes(cases, f"{kind}-first", f"With Fast, `{kind}` may not come first.", trace(hear(kind, fields)))
    yield closes(cases, "repeated", "Have All may not come twice.", trace(hear("have_all"), hear("have_all")))
    yield closes(cases, "two-kinds", "A Bitfield may not follow Have None.", trace(hear("have_none"), SEED_BITS))
    yield closes(cases, "late", "Have None may not come later.", fetching(hear("have_none")))
    yield closes(cases, "late-without-fast", "Nor may a Bitfield, without Fast.", plain(hear("unchoke"), SEED_BITS))
    yield cases.valid("none-without-fast", "Without Fast it is optional.", plain(hear("have", piece=1)), peer_has=[1])
    given = trace(hear("keep_alive"), hear("extended", id=0, payload="6465"), hear("have_all"))
    yield cases.valid("extension-first", "Keep-alives and extensions may come first.", given, peer_has=EVERY_PIECE)
    given = trace(hear("have_all"), do("metadata"), metadata=False)
    yield cases.valid("before-metadata", "Have All is kept until the count is known.", given, peer_has=EVERY_PIECE)
    unknown, about = hear("unknown", id=99, payload="616263"), "An unknown ID may come before the Bitfield."
    for name, given in {"first": trace(unknown, SEED_BITS), "first-without-fast": plain(unknown, SEED_BITS)}.items():
        yield cases.valid(f"unknown-{name}", about, given, peer_has=EVERY_PIECE)
    yield closes(cases, "unknown-alone", "It does not stand for one.", trace(unknown, hear("unchoke")))


def requests() -> Iterator[Json]:
    cases, unchoke, largest = rule("fast-2"), do("unchoke"), block(1, 0, 128 * 1024)
    given = seeding(unchoke, hear("request", largest), SERVE)
    yield cases.valid("largest-block", "128 KiB is served.", given, sent=answers([msg("piece", largest)]))
    given = fetching(do("request", largest), hear("piece", largest))
    yield cases.valid("largest-block-received", "128 KiB is received.", given, received=[largest])
    given = seeding(unchoke, hear("request", block(1, 0, 128 * 1024 + 1)), SERVE)
    yield cases.declines("larger-block", "One byte more is rejected.", given, sent=answers([msg("reject")]))
    given = seeding(unchoke, hear("request", A), SERVE, have=[0])
    yield cases.declines("lacking", "A piece that we lack is rejected.", given, sent=answers([msg("reject", A)]))
    given = plain(unchoke, hear("request", A), hear("request", B), hear("cancel", A), SERVE, have=EVERY_PIECE)
    yield cases.declines(
        "cancel-without-fast", "Without Fast, Cancel drops it.", given, sent=answers([msg("piece", B)])
    )

    asked = [SEED_BITS, hear("unchoke"), do("request", A), hear("choke")]
    yield rule("fast-3").declines("without-fast", "Without Fast, Choke drops our requests.", plain(*asked), pending=[])
    given = plain(unchoke, hear("request", A), do("choke"), unchoke, SERVE, have=EVERY_PIECE)
    yield rule("fast-3").declines("own-choke-without-fast", "Ours drops the peer's.", given, sent=answers([]))
    given = plain(*asked, hear("piece", B))
    yield rule("fast-4").declines("without-fast", "Without Fast, a stray block is ignored.", given, received=[])
    for number, kind in [(4, "piece"), (6, "reject")]:
        given = fetching(do("request", A), hear("piece", A), hear(kind, A))
        yield closes(rule(f"fast-{number}"), "second-answer", "A second answer closes.", given)
        given = fetching(do("request", A), do("cancel", A), hear("reject", A), hear(kind, A))
        yield closes(rule(f"fast-{number}"), "second-answer-to-cancel", "So does a second to a Cancel.", given)


def offers() -> Iterator[Json]:
    cases, seed, offer, ask = rule("fast-9"), hear("have_all"), hear("allowed_fast", piece=1), do("request", A)
    given = trace(seed, offer, ask, hear("piece", A))
    yield cases.valid("fetched-while-choked", "An offered piece is fetched while choked.", given, received=[A])
    given = trace(seed, offer, do("request", B))
    yield cases.declines("others-wait", "Other pieces are not requested.", given, sent=requested())
    given = trace(hear("have_none"), offer, hear("have", piece=1), ask)
    yield cases.valid("kept-until-had", "An offer is kept until the sender has the piece.", given, sent=requested(A))
    given = trace(seed, offer, hear("unchoke"), hear("choke"), ask)
    yield cases.valid("outlives-choke", "It outlives Unchoke and Choke.", given, sent=requested(A))
    given = trace(seed, offer, do("metadata"), ask, metadata=False)
    yield cases.valid("before-metadata", "It is kept until the metadata comes.", given, sent=requested(A))
    given = trace(seed, offer, ask, hear("reject", A), ask)
    yield cases.declines("withdrawn", "A Reject while choked withdraws it.", given, sent=requested(A))
    given = trace(seed, hear("allowed_fast", piece=20), do("request", block(20)))
    yield cases.declines("past-the-end", "An offer past the end is ignored.", given, sent=requested())
    given = trace(seed, hear("allowed_fast", piece=20), do("metadata"), do("request", block(20)), metadata=False)
    yield cases.declines("early-past-the-end", "So is one that came before the metadata.", given, sent=requested())
    many = [block(piece) for piece in range(32)]
    steps = [hear("allowed_fast", piece=each["piece"]) for each in many]
    steps += [step for each in many for step in (do("request", each), hear("piece", each))]
    yield cases.valid("32-kept", "32 offers are kept.", trace(seed, *steps, length=40 * PIECE_LENGTH), received=many)

    cases, rejected, served = rule("fast-10"), answers([msg("reject", A)]), answers([msg("piece", A)])
    haves, fetch = [hear("have", piece=piece) for piece in range(5, 16)], [hear("request", A), SERVE]
    given = seeding(do("offer", piece=1), *haves[:10], *fetch)
    yield cases.valid("ten-pieces", "A peer with k pieces is still starting.", given, sent=served)
    given = seeding(do("offer", piece=1), *haves, *fetch)
    yield cases.declines("eleven-pieces", "With one more, it is rejected.", given, sent=rejected)
    given = trace(hear("bitfield", bits="0ffe00"), do("offer", piece=1), have=EVERY_PIECE)
    yield cases.declines("no-offer", "A peer with 11 pieces gets no offer.", given, sent=among("allowed_fast", []))

    cases, advice = rule("fast-12"), hear("suggest", piece=1)
    yield cases.declines("not-possession", "Suggest is not Have.", trace(hear("have_none"), advice), peer_has=[])
    yield cases.declines("not-an-offer", "Suggest is not Allowed Fast.", trace(seed, advice, ask), sent=requested())
    given = trace(hear("have_none"), hear("suggest", piece=20))
    yield cases.declines("past-the-end", "Advice past the end is ignored.", given, peer_has=[])


def bounds() -> Iterator[Json]:
    cases = rule("bt-state")
    yield closes(cases, "have-past-the-end", "There is no piece 20.", seeding(hear("have", piece=20)))
    for name, bits in {"short": "ffff", "long": "fffff000", "spare-bit": "fffff8", "last-spare-bit": "000001"}.items():
        about = "A Bitfield has one bit for each piece, and zeros to fill its last byte."
        yield closes(cases, f"bitfield-{name}", about, trace(hear("bitfield", bits=bits)))
    given = trace(hear("bitfield", bits="0001"), length=16 * PIECE_LENGTH)
    yield cases.valid("bitfield-no-spare-bits", "With 16 pieces, the last bit is a piece.", given, peer_has=[15])
    for name, bad in {
        "empty": block(1, 0, 0),
        "past-its-piece": block(1, PIECE_LENGTH - 16383),
        "past-the-last-piece": block(19, 0, 1001),
        "no-such-piece": block(20),
        "wrapping": block(1, 2**32 - 1, 2),
    }.items():
        about = "A request must have bytes, all within one piece."
        yield closes(cases, f"request-{name}", about, seeding(do("unchoke"), hear("request", bad)))
    last = block(1, PIECE_LENGTH - 16384)
    given = seeding(do("unchoke"), hear("request", last), SERVE)
    yield cases.valid("request-to-the-end", "It may end with its piece.", given, sent=answers([msg("piece", last)]))


def before_metadata() -> Iterator[Json]:
    cases, none, learn = rule("bt-state"), hear("have_none"), do("metadata")
    given = trace(hear("bitfield", bits="804010"), learn, metadata=False)
    yield cases.valid("early-bitfield", "A Bitfield is kept until the count is known.", given, peer_has=[0, 9, 19])
    given = trace(none, hear("have", piece=19), learn, metadata=False)
    yield cases.valid("early-have", "So is a Have.", given, peer_has=[19])
    given = trace(none, learn, hear("have", piece=20), metadata=False)
    yield closes(cases, "have-after-metadata", "From then on, the count holds.", given)
    given = trace(learn, hear("bitfield", bits="fffff8"), metadata=False)
    yield closes(cases, "bitfield-after-metadata", "It holds for a Bitfield too.", given)


def late_bitfields() -> Iterator[Json]:
    cases, start = rule("bt-late-bitfields"), [hear("have_none"), hear("have", piece=0)]
    given = trace(*start, hear("bitfield", bits="804010"), late_bitfields=True)
    yield cases.valid("bitfield", "From a stranger, a later Bitfield stands for Haves.", given, peer_has=[0, 9, 19])
    given = trace(*start, hear("bitfield", bits="004010"), late_bitfields=True)
    yield cases.valid("omits-a-have", "It takes no earlier Have back.", given, peer_has=[0, 9, 19])
    given = trace(*start, hear("have_all"), late_bitfields=True)
    yield cases.valid("have-all", "So does a later Have All.", given, peer_has=EVERY_PIECE)
    given = trace(*start, hear("have_none"), late_bitfields=True)
    yield closes(cases, "have-none", "A later Have None stands for nothing, and closes.", given)


def vectors() -> Iterator[Json]:
    for make in (openings, requests, offers, bounds, before_metadata, late_bitfields):
        yield from make()
