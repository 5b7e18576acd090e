// A shim around WebTorrent's peer wire. The library leaves the opening message to its owner, so that is the shim's.

import { createInterface } from 'node:readline'
import { setImmediate as settle } from 'node:timers/promises'
import Wire from 'bittorrent-protocol'

const BLOCK = ['piece', 'begin', 'length']
// For each message: its ID, the library's event, its method, and its numbers.
const MESSAGES = {
  choke: [0, 'choke', 'choke', []],
  unchoke: [1, 'unchoke', 'unchoke', []],
  interested: [2, 'interested', 'interested', []],
  not_interested: [3, 'uninterested', 'uninterested', []],
  have: [4, 'have', 'have', ['piece']],
  bitfield: [5, 'bitfield', 'bitfield', []],
  request: [6, 'request', 'request', BLOCK],
  piece: [7, 'piece', 'piece', ['piece', 'begin']],
  cancel: [8, 'cancel', 'cancel', BLOCK],
  suggest: [13, 'suggest', 'suggest', ['piece']],
  have_all: [14, 'have-all', 'haveAll', []],
  have_none: [15, 'have-none', 'haveNone', []],
  reject: [16, 'reject', 'reject', BLOCK],
  allowed_fast: [17, 'allowed-fast', 'allowedFast', ['piece']]
}
const UNSUPPORTED = { status: 'unsupported' }

const hex = (bytes) => Buffer.from(bytes).toString('hex')
const unhex = (text) => Buffer.from(text, 'hex')
const named = (names, values) => Object.fromEntries(names.map((name, at) => [name, values[at]]))

function framed (id, numbers, tail = Buffer.alloc(0)) {
  const head = Buffer.alloc(5 + 4 * numbers.length, id)
  head.writeUInt32BE(head.length - 4 + tail.length)
  numbers.forEach((number, at) => head.writeUInt32BE(number, 5 + 4 * at))
  return Buffer.concat([head, tail])
}

// A wire, with what it has sent and whether it has ended.
class Subject {
  wire = new Wire()
  sent = Buffer.alloc(0)
  isClosed = false

  constructor () {
    this.wire.on('data', (bytes) => { this.sent = Buffer.concat([this.sent, bytes]) })
    this.wire.on('finish', () => { this.isClosed = true })
    this.wire.on('error', () => { this.isClosed = true })
  }

  static async greeted (fast = true, reserved = '0000000000000004') {
    const subject = new Subject()
    subject.wire.handshake('00'.repeat(20), '01'.repeat(20), { fast })
    await subject.feed(Buffer.from('\x13BitTorrent protocol'), unhex(reserved), Buffer.alloc(40))
    subject.sent = Buffer.alloc(0)
    return subject
  }

  async feed (...chunks) {
    for (const chunk of chunks) {
      if (!this.isClosed) this.wire.write(chunk)
      await settle()
    }
  }

  answer (fields) {
    return this.isClosed ? { status: 'refused' } : fields
  }

  // What it has sent, as a trace's messages.
  messages () {
    const messages = []
    for (let rest = this.sent; rest.length > 0; rest = rest.subarray(4 + rest.readUInt32BE())) {
      const body = rest.subarray(5, 4 + rest.readUInt32BE())
      const [type, [, , , names]] = Object.entries(MESSAGES).find(([, [id]]) => id === rest[4]) ?? ['extended', [0, 0, 0, []]]
      const tail = { bitfield: { bits: hex(body) }, piece: { length: body.length - 8 } }[type]
      messages.push({ type, ...named(names, names.map((_, at) => body.readUInt32BE(4 * at))), ...tail })
    }
    return messages
  }
}

async function decodeHandshake ({ chunks }) {
  const subject = new Subject()
  let handshake = null
  subject.wire.on('handshake', (infoHash, peerId, { fast, extended }) => {
    handshake = { fast, extended, info_hash: infoHash, peer_id: peerId }
  })
  await subject.feed(...chunks.map(unhex))
  return subject.answer({ handshake })
}

async function decode ({ chunks }) {
  const [subject, messages] = [await Subject.greeted(), []]
  // A choked peer's request is no event.
  subject.wire.unchoke()
  for (const [type, [, event, , names]] of Object.entries(MESSAGES)) {
    subject.wire.on(event, (...values) => {
      const tail = type === 'bitfield' ? { bits: hex(values[0].buffer) } : type === 'piece' && { data: hex(values[2]) }
      messages.push({ type, ...named(names, values), ...tail })
    })
  }
  subject.wire.on('keep-alive', () => messages.push({ type: 'keep_alive' }))
  subject.wire.on('unknownmessage', () => messages.push({ type: 'unknown' }))
  subject.wire.on('extended', (id, payload) => messages.push({ type: 'extended', id, payload: hex(payload) }))
  await subject.feed(...chunks.map(unhex))
  return subject.answer({ messages })
}

async function encode ({ message }) {
  const subject = await Subject.greeted()
  const { wire } = subject
  // The library sends only changes of state, and requests only when it is unchoked.
  if (message.type === 'choke') wire.unchoke()
  if (message.type === 'not_interested') wire.interested()
  await subject.feed(framed(1, []))
  subject.sent = Buffer.alloc(0)
  if (message.type === 'keep_alive') {
    wire.keepAlive()
  } else if (message.type === 'extended') {
    wire.extended(message.id, unhex(message.payload))
  } else {
    const [, , method, names] = MESSAGES[message.type]
    const tail = message.bits ?? message.data
    wire[method](...names.map((name) => message[name]), ...(tail === undefined ? [] : [unhex(tail)]))
  }
  await settle()
  return { bytes: hex(subject.sent) }
}

async function decodeExtension ({ bytes }) {
  const subject = await Subject.greeted()
  await subject.feed(framed(20, [], unhex(`00${bytes}`)))
  const { peerExtendedMapping: { ut_metadata: id }, peerExtendedHandshake: { metadata_size: size, reqq } } = subject.wire
  return subject.answer({ ut_metadata: id, metadata_size: size, reqq })
}

async function trace (given) {
  const subject = await Subject.greeted(given.fast, given.peer_reserved)
  const { wire } = subject
  const pieces = [...Array(Math.ceil(given.length / given.piece_length)).keys()]
  const [uploads, received, bits] = [[], [], Buffer.alloc(Math.ceil(pieces.length / 8))]
  given.have.forEach((piece) => { bits[piece >> 3] |= 0x80 >> piece % 8 })
  wire.bitfield(bits)
  wire.on('request', (piece, _begin, length, respond) => {
    uploads.push(() => given.have.includes(piece) ? respond(null, Buffer.alloc(length)) : respond(new Error('lacking')))
  })
  const actions = {
    receive: ({ message }) => {
      const [id, , , names] = MESSAGES[message.type]
      const tail = message.type === 'piece' ? Buffer.alloc(message.length) : unhex(message.bits ?? '')
      wire.write(framed(id, names.map((name) => message[name]), tail))
    },
    choke: () => wire.choke(),
    unchoke: () => wire.unchoke(),
    offer: ({ piece }) => wire.hasFast && wire.allowedFast(piece),
    suggest: ({ piece }) => wire.hasFast && wire.suggest(piece),
    request: ({ piece, begin, length }) => {
      wire.request(piece, begin, length, (error) => error || received.push({ piece, begin, length }))
    },
    cancel: ({ piece, begin, length }) => wire.cancel(piece, begin, length),
    serve: () => uploads.splice(0).forEach((upload) => upload()),
    metadata: () => {}
  }
  for (const [step, it] of given.steps.entries()) {
    actions[it.do](it)
    await settle()
    if (subject.isClosed) return { status: 'refused', step }
  }
  const pending = wire.requests.map(({ piece, offset, length }) => ({ piece, begin: offset, length }))
  return { sent: subject.messages(), pending, received, peer_has: pieces.filter((piece) => wire.peerPieces.get(piece)) }
}

// It always sets the extension bit, which the vectors for writing a handshake leave clear.
const OPERATIONS = {
  'bt.handshake.decode': decodeHandshake,
  'bt.wire.decode': decode,
  'bt.wire.encode': encode,
  'bt.extension.decode': decodeExtension,
  'bt.peer': trace
}

for await (const line of createInterface({ input: process.stdin })) {
  const { seq, op, input } = JSON.parse(line)
  console.log(JSON.stringify({ seq, status: 'ok', ...await OPERATIONS[op]?.(input) ?? UNSUPPORTED }))
}
