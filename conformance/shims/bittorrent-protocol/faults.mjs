// Each known fault in a few lines, without the kit. It fails once one of them is mended.

import assert from 'node:assert'
import { setImmediate as settle } from 'node:timers/promises'
import Wire from 'bittorrent-protocol'

// An unchoking wire with the Fast extension gets these bytes. Gives the values of its `event`, and what it sends.
async function hear (hex, event) {
  const [wire, events, sent] = [new Wire(), [], []]
  wire.handshake('00'.repeat(20), '01'.repeat(20), { fast: true })
  wire.write(Buffer.from('\x13BitTorrent protocol\0\0\0\0\0\0\0\x04'.padEnd(68, '\0')))
  wire.unchoke()
  wire.on('data', (bytes) => sent.push(...bytes)).on(event, (value) => events.push(value))
  await settle()
  sent.length = 0
  wire.write(Buffer.from(hex.replaceAll(' ', ''), 'hex'))
  await settle()
  return { events, sent, isOpen: !wire.destroyed }
}

const BLOCK = '00000001 00000000 00004000'

// A Have with three bytes of index names piece 0x500.
assert.deepEqual((await hear('00000004 04 000005', 'have')).events, [0x500])
// The length 0x80000000 is a keep-alive.
assert.equal((await hear('80000000', 'keep-alive')).events.length, 1)
// A Request and its Cancel get no answer.
assert.deepEqual(await hear(`0000000d 06 ${BLOCK} 0000000d 08 ${BLOCK}`, 'cancel'), { events: [1], sent: [], isOpen: true })
// An unrequested Piece, and an unrequested Reject, are passed on.
assert.deepEqual(await hear('0000000a 07 00000001 00000000 ff', 'piece'), { events: [1], sent: [], isOpen: true })
assert.deepEqual(await hear(`0000000d 10 ${BLOCK}`, 'reject'), { events: [1], sent: [], isOpen: true })
